// Each family at sizes that bring out every one of its paths, which small random graphs do not.

#include <set>

#include "kiln/compiler/load_model.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/text.h"
#include "kiln/support/block_formats.h"
#include "on_gpu.h"

namespace kiln {
namespace {

struct Case {
  std::string name;
  /// Inputs whose names start with `w` become constants. `n` is the only free dimension.
  std::string text;
  std::set<std::string_view> families;  // that it must have
  Ints sizes{0};                        // of `n`
};

class FamilyList : public Monitor {
 public:
  void before_shaders(const Shaders& shaders, const Gpu& /*gpu*/) override {
    for (const NamedShader& shader : shaders) names.insert(shader.schedule().family_name());
  }
  std::set<std::string_view> names;
};

Array noise_for(const TensorType& type, int64_t n, uint64_t seed) {
  Ints shape = evaluate(type.shape, {{"n", n}});
  if (!is_block(type.dtype)) return noise(type.dtype, shape, seed);
  shape.back() *= block_format(type.dtype).numbers;
  return quantize(noise(DType::f32, shape, seed), type.dtype);
}

random::Sample sample_of(const Case& given) {
  const Module module = parse_module(given.text);
  ImportOptions freezing;
  std::vector<std::vector<Array>> runs(given.sizes.size());
  for (const Value* input : module.entries[0].graph.inputs()) {
    const std::string& name = module.entries[0].input_names[input->index()];
    if (name.starts_with('w')) freezing.constants.emplace(name, noise_for(input->type(), 0, input->index()));
    for (size_t run = 0; run < runs.size() && !name.starts_with('w'); ++run)
      runs[run].push_back(noise_for(input->type(), given.sizes[run], input->index()));
  }
  return {specialize(module, freezing), runs};
}

std::string graph(const std::string& inputs, const std::string& nodes) {
  return fmt::format("graph({}) {{\n{}\nreturn %y\n}}", inputs, nodes);
}

std::string dense(std::string_view dtype, std::string_view rows, int depth, int columns) {
  return graph(
      fmt::format("%x: {0}[{1},{2}], %w: {0}[{2},{3}], %r: {0}[{1},{3}]", dtype, rows, depth, columns),
      "%p = matmul %x, %w\n%y = add %p, %r");
}

std::string of_bytes(std::string_view rows, int depth, int columns) {
  return graph(fmt::format("%x: u8[{0},{1}], %w: i8[{1},{2}]", rows, depth, columns),
               "%a = widen %x\n%b = widen %w\n%y = matmul %a, %b");
}

std::string transposed(std::string_view dtype) {
  return graph(
      fmt::format("%a: {0}[2,72,n], %b: {0}[2,70,72]", dtype),
      "%s = transpose %a permutation=[0,2,1]\n%t = transpose %b permutation=[0,2,1]\n%y = matmul %s, %t");
}

std::string conv(std::string_view dtype, int inputs, int outputs, int groups) {
  return graph(
      fmt::format("%x: {0}[n,9,10,{1}], %w: {0}[3,3,{2},{3}]", dtype, inputs, inputs / groups, outputs),
      fmt::format("%y = conv %x, %w size=[3,3] strides=[1,2] dilations=[2,1] pad_before=[2,1] "
                  "pad_after=[1,0] groups={}",
                  groups));
}

std::string attention(std::string_view dtype, int keys, int depth, int width, std::string_view attributes) {
  return graph(fmt::format("%q: {0}[2,n,{2}], %k: {0}[2,{1},{2}], %v: {0}[2,{1},{3}], %b: {0}[2,n,{1}]",
                           dtype, keys, depth, width),
               fmt::format("%y = attention %q, %k, %v, %b scale=0.3 {}", attributes));
}

std::string of_one(const std::string& type, const std::string& node) {
  return graph("%x: " + type, "%y = " + node);
}

std::string scatter(std::string_view attributes) {
  return graph("%x: f32[101,6], %i: u8[n,1], %v: f32[n,6]",
               fmt::format("%j = cast %i to=i64\n%k = broadcast %j shape=[n,6]\n%y = scatter %x, %k, %v "
                           "shape=[n,6] strides=[0,1] stride=6 limit=101 {}",
                           attributes));
}

std::vector<Case> all_cases() {
  std::vector<Case> cases{
      {"FreeRows", dense("f32", "n", 70, 130), {"vector product", "tiled product"}, {0, 1, 4, 5, 131}},
      {"LargeTiles", dense("f32", "1030", 20, 1900), {"tiled product"}},
      {"NarrowTiles", dense("f64", "150", 33, 7), {"tiled product"}},
      {"SplitDepth", dense("f32", "n", 8300, 20), {"product sum"}, {2, 9}},
      {"FreeDepth", graph("%a: i16[9,n], %b: i16[n,12]", "%y = matmul %a, %b"), {"product sum"}, {0, 3, 700}},
      {"TransposedOperands", transposed("f32"), {"vector product", "tiled product"}, {3, 68}},
      {"Halves", dense("f16", "n", 600, 100), {"matrix product"}, {2, 77}},
      {"LargeTilesOfHalves", dense("f16", "1030", 36, 1900), {"matrix product"}},
      {"TransposedHalves", transposed("f16"), {"matrix product"}, {68}},
      {"Bytes", of_bytes("n", 90, 100), {"matrix product"}, {3, 77}},
      {"Convolution", conv("f32", 8, 40, 1), {"tiled product"}, {1, 3}},
      {"ThinGroups", conv("f32", 6, 10, 2), {"tiled product"}, {2}},
      {"ConvolutionOfHalves", conv("f16", 12, 72, 1), {"matrix product"}, {2}},
      {"Depthwise", conv("f32", 12, 12, 12), {"window"}, {2}},
      {"Attention", attention("f32", 150, 32, 32, ""), {"attention", "few queries"}, {1, 4, 37}},
      {"CausalAttention",
       attention("f32", 140, 70, 131, "causal=true diagonal=140-n"),
       {"attention"},
       {2, 70}},
      {"MaskedAttention",
       attention("f64", 9, 5, 40, "causal=true diagonal=-2 undefined_rows=zero"),
       {"attention"},
       {3, 11}},
      {"LongSum", of_one("f32[3,n]", "reduce %x axes=[1]"), {"row"}, {0, 5, 70001}},
      {"SumAcrossRows", of_one("i32[n,40]", "reduce %x axes=[0]"), {"row"}, {7, 3000}},
      {"RunningTotal", of_one("f32[2,n]", "accumulate %x axes=[1]"), {"row"}, {1, 300, 20011}},
      {"Softmax", of_one("f32[5,n]", "softmax %x axes=[1]"), {"row"}, {1, 3001}},
      {"LayerNorm", of_one("f32[n,384]", "normalize %x axes=[1] epsilon=0.001"), {"row"}, {19}},
      {"Transpose", of_one("f32[2,n,45]", "transpose %x permutation=[0,2,1]"), {"transposing map"}, {70}},
      {"SortWithTies",
       of_one("i8[3,n]", "argsort %x axes=[1] count=n descending=true"),
       {"sort"},
       {1, 257, 2100}},
      {"LastValueStays", scatter(""), {"scatter"}, {0, 700}},
      {"ScatteredSums", scatter("combines=true"), {"scatter"}, {700}},
      {"Fourier", of_one("f32[n,360,2]", "fourier %x inverse=true"), {"fourier"}, {2}},
  };
  for (int i = scalar_dtype_count; i < dtype_count; ++i) {
    const auto format = static_cast<DType>(i);
    const std::string inputs =
        fmt::format("%x: f32[n,512], %w: {}[21,{}]", format, 512 / block_format(format).numbers);
    const std::string nodes = fmt::format(
        "%d = dequantize %w\n%t = transpose %d permutation=[1,0]\n%p = pack_rows %x bits=8 format={0}\n"
        "%u = unpack_rows %p bits=8 format={0}\n%y = matmul %u, %t",
        format);
    cases.push_back({fmt::format("Blocks_{}", format),
                     graph(inputs, nodes),
                     {"vector product", "tiled product", "row pack"},
                     {2, 6}});
  }
  return cases;
}

using Families = testing::TestWithParam<Case>;

TEST_P(Families, AgreeWithTheInterpreter) {
  const random::Sample sample = sample_of(GetParam());
  FamilyList used;
  compile(clone(sample.module), {.targets = {"vulkan"}}, used);
  EXPECT_THAT(used.names, testing::IsSupersetOf(GetParam().families));
  EXPECT_NO_THROW(compare_on_gpu(sample));
  // On a device with matrices, that has left the plain tiles out.
  if (used.names.contains("matrix product") &&
      load_on_gpu(clone(sample.module)).target() != all_gpus().back().name) {
    EXPECT_NO_THROW(compare_on_gpu(sample, {.targets = {std::string(all_gpus().back().name)}}));
  }
}

std::ostream& operator<<(std::ostream& out, const Case& given) { return out << given.name; }

INSTANTIATE_TEST_SUITE_P(All, Families, testing::ValuesIn(all_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln
