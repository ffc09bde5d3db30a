#include "kiln/random/memory.h"

#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/load_model.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/support/byte_sizes.h"

namespace kiln::random {
namespace {

using namespace ops;

class NetworkWriter {
 public:
  explicit NetworkWriter(uint64_t seed) : engine_(seed) {}

  Sample write() {
    const Tensor tokens = capture_.input("tokens", DType::i64, {Dim::symbol("n", {0, most_rows})});
    Tensors layers{take(weight({vocabulary, width_}, 1), tokens)};
    const State memory = capture_.variable("memory", numbers({1, width_}, 1));
    for (int64_t depth = 3 + below(5); depth > 0; --depth) layers.push_back(layer(layers, memory));
    // As a backward pass does, this needs every layer again, the latest first.
    Tensor x = layers.back();
    for (size_t i = layers.size() - 1; i-- > 0;) x = tanh(dense(x, width_) * layers[i]);
    memory.write(memory.read() + mean(concat({x, memory.read()}), 0, true));
    capture_.end_entry({.outputs = std::vector{Output{"y", dense(x, 1 + below(400))}}});

    Sample sample{capture_.finish(), {}};
    for (const int64_t rows : {int64_t{5}, most_rows, int64_t{0}}) {
      Ints indices(rows);
      for (int64_t& index : indices) index = below(2 * vocabulary) - vocabulary;
      sample.runs.push_back({Array::of(DType::i64, {rows}, indices)});
    }
    return sample;
  }

 private:
  static constexpr int64_t vocabulary = 300, most_rows = 70;

  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }

  Array numbers(const Ints& shape, int64_t fan_in) {
    std::vector<double> values(product(shape));
    for (double& value : values) value = std::normal_distribution()(engine_) / std::sqrt(fan_in);
    return Array::of(DType::f32, shape, values);
  }
  Tensor weight(const Ints& shape, int64_t fan_in) { return constant(numbers(shape, fan_in)); }
  Tensor dense(const Tensor& x, int64_t outputs) {
    const int64_t inputs = x.size(-1).constant();
    return matmul(x, weight({inputs, outputs}, inputs)) + weight({outputs}, 4);
  }

  Tensor layer(const Tensors& earlier, const State& memory) {
    const Tensor& x = earlier.back();
    const Tensor shared = weight({width_, width_}, width_);
    const auto step = [&](const Tensors& given) { return Tensors{tanh(matmul(given[0], shared))}; };
    switch (below(9)) {
      case 0: return checkpoint(tanh(dense(x, width_)));
      case 1: return x * sigmoid(memory.read());
      case 2: return repeat(2, [&](Dim, const Tensors& carried) { return step(carried); }, {x})[0];
      case 3: {
        const std::string overlay = below(2) == 0 ? "a" : "b";
        if (below(2) == 0) remote_code_load(overlay);
        return call(step, call(step, {x}, overlay), overlay)[0];
      }
      case 4: {
        const Dim entry = below(3);
        const Tensor row = weight({1, width_}, 1) + sum(x, 0, true) / most_rows;
        remote_store("rows", below(2) == 0 ? io_tile_copy(row) : row, entry, 3);
        return x * io_tile_copy(remote_load("rows", DType::f32, {1, width_}, entry, 3));
      }
      case 5: {
        const Tensor line = unsqueeze(transpose(x, 0, 1), {0});
        return tanh(transpose(
            squeeze(conv(line, weight({width_, width_, 3}, 3 * width_), {}, {.padding = {1}}), {0}), 0, 1));
      }
      case 6: return softmax(x + earlier[below(std::ssize(earlier))]);
      default: return dense(gelu(dense(x, 1 + below(300))), width_);
    }
  }

  std::mt19937_64 engine_;
  Capture capture_;
  const int64_t width_ = 40 + below(60);
};

int64_t total_of(const fb::ExecutableT& description) {
  int64_t total = 0;
  for (const auto& use : description.memory_uses) total += static_cast<int64_t>(use->bytes);
  return total;
}

exec_format::Contents compile_for_tests(const Module& module, const CompileOptions& options) {
  if (Targets(options.targets).has_gpus()) return compile(clone(module), options);
  return compile(clone(module), options, Targets({"host"}).cpus({}));
}

/// The compiler refuses to tune transfers that nothing has asked for.
CompileOptions without_idle_options(const CompileOptions& options) {
  const MemoryOptions& memory = options.memory;
  const auto switches = {memory.offload_weights, memory.offload_variables, memory.offload_activations};
  if (memory.budget || std::ranges::count(switches, Switch::on) > 0) return options;
  return {.targets = options.targets,
          .memory = {.order = memory.order,
                     .recompute = memory.recompute,
                     .slice_memory = memory.slice_memory,
                     .io_tiles = std::min(memory.io_tiles, 1),
                     .worker_limit = memory.worker_limit}};
}

}  // namespace

Sample make_network(uint64_t seed) { return NetworkWriter(seed).write(); }

Sample with_bounds(const Sample& sample) {
  ImportOptions options;
  for (const std::vector<Array>& inputs : sample.runs)
    for (const auto& [name, value] : bind_symbols(sample.module.entries[0], inputs)) {
      Bounds& bounds = options.dims.try_emplace(name, value, value).first->second;
      bounds = {std::min(bounds.min, value), std::max(bounds.max, value)};
    }
  return {specialize(sample.module, options), sample.runs};
}

int64_t smallest_budget(const Module& module, CompileOptions options) {
  options.memory.budget = 1;
  try {
    compile_for_tests(module, options);
  } catch (const Error& error) {
    const std::string_view message = error.what(), lead = "the smallest that works is ";
    if (message.find(lead) == std::string_view::npos) throw;
    const std::string_view rest = message.substr(message.find(lead) + lead.size());
    return parse_byte_size(rest.substr(0, rest.find(',')));
  }
  fail("a budget of one byte was met");
}

CompileOptions draw_memory_options(const Module& module, uint64_t seed, const std::string& target) {
  std::mt19937_64 engine(seed);
  const auto any_switch = [&] { return static_cast<Switch>(engine() % 2 == 0 ? 0 : engine() % 3); };
  CompileOptions options{.targets = {target},
                         .memory = {.order = {static_cast<Scheduler>(engine() % scheduler_names.size())},
                                    .offload_weights = any_switch(),
                                    .offload_variables = any_switch(),
                                    .offload_activations = any_switch(),
                                    .recompute = any_switch(),
                                    .min_offload_size = engine() % 4 == 0 ? 4096 : 0,
                                    .merge_remote_buffers = engine() % 4 != 0,
                                    .io_tiles = static_cast<int>(engine() % 3)}};
  // These tensors are so small that no budget would have them sliced.
  if (seed % 2 == 1) options.memory.slice_memory = 1 << (seed / 2 % 12);
  if (engine() % 3 == 0) options.memory.io_memory = 1 << (6 + engine() % 14);
  if (engine() % 5 == 0) return without_idle_options(options);
  if (!Targets({target}).has_gpus()) options.memory.worker_limit = 3;
  try {
    const int64_t smallest = smallest_budget(module, options);
    CompileOptions roomy = options;
    roomy.memory.budget = int64_t{1} << 40;
    const int64_t spare =
        std::max<int64_t>(total_of(compile_for_tests(module, roomy).description) - smallest, 0);
    options.memory.budget = smallest + spare * static_cast<int64_t>(engine() % 4) / 4;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("needs a bound on every size") == std::string_view::npos) throw;
  }
  return without_idle_options(options);
}

void expect_within_budget(const fb::ExecutableT& description) {
  if (description.memory_budget == 0) return;
  if (total_of(description) > description.memory_budget) fail("the plan takes more than its budget");
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Entry::Pack(builder, description.entries[0].get()));
  const fb::Entry& entry = *flatbuffers::GetRoot<fb::Entry>(builder.GetBufferPointer());
  Ints largest;
  for (const fb::Symbol* symbol : *entry.symbols()) largest.push_back(symbol->max());
  if (exec_format::evaluate(entry, largest)[entry.arena_bytes()] > description.memory_uses[0]->bytes)
    fail("the arena is larger than the plan says");
}

}  // namespace kiln::random
