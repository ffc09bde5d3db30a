// The expected values were computed by PyTorch and NumPy, except where a test says otherwise.
#include <cmath>

#include "helpers.h"
#include "kiln/ir/interpret/interpreter.h"

namespace kiln {
namespace {

Array array(const std::string& literal) {
  return parse_module("variable v = " + literal + " graph() { return }").variables[0].initial.array();
}

/// `node` is a primitive's name and attributes.
Array run(std::string node, const std::vector<Array>& operands) {
  std::string inputs, uses;
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs += fmt::format("%{}: {},", i, operands[i].type());
    uses += fmt::format("{} %{}", i == 0 ? "" : ",", i);
  }
  node.insert(std::min(node.find(' '), node.size()), uses);
  const Module module = parse_module(fmt::format("graph({}) {{ %y = {}\n return %y }}", inputs, node));
  const Array result = Interpreter(module).run(operands).front();
  EXPECT_EQ(result.type(), module.entries[0].graph.outputs()[0]->type()) << node;
  return result;
}

void expect_result(const std::string& node, const std::vector<Array>& operands, const std::string& literal) {
  const Array result = run(node, operands), expected = array(literal);
  ASSERT_EQ(result.type(), expected.type()) << node;
  const std::vector<double> got = result.values<double>(), wanted = expected.values<double>();
  // The literals have seven digits.
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_THAT(got[i], testing::NanSensitiveDoubleNear(
                            wanted[i], std::isfinite(wanted[i]) ? 1e-6 * std::abs(wanted[i]) : 0))
        << node << " at " << i;
}

TEST(Evaluate, FloatFunctions) {
  const Array x = array("f32[6] [-2.5, -0.5, 0, 1.5, inf, nan]");
  expect_result("neg", {x}, "f32[6] [2.5, 0.5, -0, -1.5, -inf, nan]");
  expect_result("abs", {x}, "f32[6] [2.5, 0.5, 0, 1.5, inf, nan]");
  expect_result("floor", {x}, "f32[6] [-3, -1, 0, 1, inf, nan]");
  expect_result("ceil", {x}, "f32[6] [-2, -0, 0, 2, inf, nan]");
  expect_result("round", {x}, "f32[6] [-2, -0, 0, 2, inf, nan]");
  expect_result("sqrt", {x}, "f32[6] [nan, nan, 0, 1.224745, inf, nan]");
  expect_result("exp", {x}, "f32[6] [0.082085, 0.6065307, 1, 4.481689, inf, nan]");
  expect_result("log", {x}, "f32[6] [nan, nan, -inf, 0.4054651, inf, nan]");
  expect_result("sin", {x}, "f32[6] [-0.5984721, -0.4794255, 0, 0.997495, nan, nan]");
  expect_result("cos", {x}, "f32[6] [-0.8011436, 0.8775826, 1, 0.0707372, nan, nan]");
  expect_result("tanh", {x}, "f32[6] [-0.9866143, -0.4621172, 0, 0.9051483, 1, nan]");
  expect_result("sigmoid", {x}, "f32[6] [0.07585818, 0.3775407, 0.5, 0.8175744, 1, nan]");
  expect_result("erf", {x}, "f32[6] [-0.999593, -0.5204999, 0, 0.9661052, 1, nan]");
  const Array finite = array("f32[4] [-2.5, -0.5, 0, 1.5]");
  expect_result("gelu", {finite}, "f32[4] [-0.01552416, -0.1542688, 0, 1.399789]");
}

TEST(Evaluate, FloatArithmetic) {
  const Array a = array("f32[6] [-7.5, 3, 0, nan, 2, 4]");
  const Array b = array("f32[6] [2, -2, 0, 1, nan, 4]");
  expect_result("add", {a, b}, "f32[6] [-5.5, 1, 0, nan, nan, 8]");
  expect_result("sub", {a, b}, "f32[6] [-9.5, 5, 0, nan, nan, 0]");
  expect_result("mul", {a, b}, "f32[6] [-15, -6, 0, nan, nan, 16]");
  expect_result("div", {a, b}, "f32[6] [-3.75, -1.5, nan, nan, nan, 1]");
  expect_result("rem", {a, b}, "f32[6] [-1.5, 1, nan, nan, nan, 0]");
  expect_result("pow", {a, b}, "f32[6] [56.25, 0.1111111, 1, nan, nan, 256]");
  expect_result("min", {a, b}, "f32[6] [-7.5, -2, 0, nan, nan, 4]");
  expect_result("max", {a, b}, "f32[6] [2, 3, 0, nan, nan, 4]");
  expect_result("equal", {a, b}, "bool[6] [false, false, true, false, false, true]");
  expect_result("not_equal", {a, b}, "bool[6] [true, true, false, true, true, false]");
  expect_result("less", {a, b}, "bool[6] [true, false, false, false, false, false]");
  expect_result("less_equal", {a, b}, "bool[6] [true, false, true, false, false, true]");
}

TEST(Evaluate, IntegersWrap) {
  const Array a = array("i8[5] [-128, -7, 7, 100, -1]");
  const Array b = array("i8[5] [1, 2, -2, 9, -3]");
  expect_result("neg", {a}, "i8[5] [-128, 7, -7, -100, 1]");
  expect_result("abs", {a}, "i8[5] [-128, 7, 7, 100, 1]");
  expect_result("not", {a}, "i8[5] [127, 6, -8, -101, 0]");
  expect_result("sub", {a, b}, "i8[5] [127, -9, 9, 91, 2]");
  expect_result("mul", {a, b}, "i8[5] [-128, -14, -14, -124, 3]");
  expect_result("div", {a, b}, "i8[5] [-128, -3, -3, 11, 0]");
  expect_result("rem", {a, b}, "i8[5] [0, -1, 1, 1, -1]");
  expect_result("pow", {a, b}, "i8[5] [-128, 49, 0, 0, -1]");
  expect_result("and", {a, b}, "i8[5] [0, 0, 6, 0, -3]");
  expect_result("or", {a, b}, "i8[5] [-127, -5, -1, 109, -1]");
  expect_result("xor", {a, b}, "i8[5] [-127, -5, -7, 109, 2]");
  expect_result("shift_left", {a, b}, "i8[5] [0, -28, 0, 0, 0]");
  expect_result("shift_right", {a, b}, "i8[5] [-64, -2, 0, 0, -1]");
}

TEST(Evaluate, SelectAndCast) {
  const Array c = array("bool[3] [true, false, true]");
  const Array a = array("f32[3] [1.7, -2.7, 0]");
  const Array b = array("f32[3] [4, 5, 6]");
  const Array i = array("i64[3] [300, -1, 2049]");
  expect_result("select", {c, a, b}, "f32[3] [1.7, 5, 0]");
  expect_result("not", {c}, "bool[3] [false, true, false]");
  expect_result("cast to=i32", {a}, "i32[3] [1, -2, 0]");
  expect_result("cast to=bool", {a}, "bool[3] [true, true, false]");
  expect_result("cast to=bf16", {a}, "bf16[3] [1.703125, -2.703125, 0]");
  expect_result("cast to=u8", {i}, "u8[3] [44, 255, 1]");
  expect_result("cast to=f16", {i}, "f16[3] [300, -1, 2048]");
  expect_result("cast to=f32", {c}, "f32[3] [1, 0, 1]");
}

TEST(Evaluate, Movement) {
  const Array x = array("f32[2,3] [0, 1, 2, 3, 4, 5]");
  const Array column = array("f32[2,1] [7, 8]");
  const Array scalar = array("f32[] [9]");
  expect_result("reshape shape=[3,2]", {x}, "f32[3,2] [0, 1, 2, 3, 4, 5]");
  expect_result("transpose permutation=[1,0]", {x}, "f32[3,2] [0, 3, 1, 4, 2, 5]");
  expect_result("broadcast shape=[2,3]", {column}, "f32[2,3] [7, 7, 7, 8, 8, 8]");
  expect_result("slice starts=[0,2] steps=[1,-2] shape=[2,2]", {x}, "f32[2,2] [2, 0, 5, 3]");
  expect_result("view shape=[2,2] strides=[1,2] offset=1", {x}, "f32[2,2] [1, 3, 2, 4]");
  expect_result("update shape=[2,1] strides=[3,0] offset=1", {x, column}, "f32[2,3] [0, 7, 2, 3, 8, 5]");
  expect_result("concat axis=1", {column, x, column}, "f32[2,5] [7, 0, 1, 2, 7, 8, 3, 4, 5, 8]");
  expect_result("pad before=[1,0] after=[0,2]", {x, scalar},
                "f32[3,5] [9, 9, 9, 9, 9, 0, 1, 2, 9, 9, 3, 4, 5, 9, 9]");
  const Array indices = array("i64[2,2] [2, -3, -1, 1]");
  expect_result("gather shape=[2,2] strides=[3,0] stride=1 limit=3", {x, indices}, "f32[2,2] [2, 0, 5, 4]");
  expect_result("iota shape=[2,3] strides=[10,-1] offset=2", {}, "i64[2,3] [2, 1, 0, 12, 11, 10]");
}

TEST(Evaluate, Rows) {
  const Array x = array("f32[2,3,2] [4, -4, -2, 2, 3, 2, 3, -3, -3, -4, 4, -2]");
  expect_result("reduce reduction=sum axes=[0,2]", {x}, "f32[1,3,1] [0, -7, 7]");
  expect_result("reduce reduction=product axes=[1]", {x}, "f32[2,1,2] [-24, -16, -36, -24]");
  expect_result("reduce reduction=min axes=[0]", {x}, "f32[1,3,2] [3, -4, -3, -4, 3, -2]");
  expect_result("reduce reduction=max axes=[1,2]", {x}, "f32[2,1,1] [4, 4]");
  expect_result("softmax axes=[1]", {x},
                "f32[2,3,2] [0.7297362, 0.001237842, 0.001808835, 0.4993811, 0.2684549, 0.4993811, "
                "0.2687623, 0.2447285, 0.000666195, 0.09003057, 0.7305716, 0.6652409]");
  expect_result("softmax axes=[1] log=true", {x},
                "f32[2,3,2] [-0.3150721, -6.694386, -6.315072, -0.6943858, -1.315072, -0.6943858, "
                "-1.313928, -1.407606, -7.313928, -2.407606, -0.3139281, -0.407606]");
  expect_result("normalize axes=[1,2] epsilon=0.5", {x},
                "f32[2,3,2] [1.077391, -1.644439, -0.9639816, 0.3969336, 0.7371624, 0.3969336, 1.1941, "
                "-0.6749264, -0.6749264, -0.9864308, 1.505605, -0.3634219]");
  expect_result("normalize axes=[2] epsilon=0.5 centred=false", {x},
                "f32[2,3,2] [0.9847319, -0.9847319, -0.942809, 0.942809, 1.133893, 0.7559289, 0.9733285, "
                "-0.9733285, -0.8320503, -1.1094, 1.234427, -0.6172134]");
}

TEST(Evaluate, Products) {
  const Array q = array("f32[2,2,2] [2, -1, -3, -2, -4, -4, 1, -1]");
  const Array k = array("f32[2,3,2] [4, -2, 4, -2, 4, 1, 3, 4, 2, -4, -3, -4]");
  const Array v = array("f32[2,3,1] [4, 2, -3, 2, -3, 4]");
  const Array bias = array("f32[2,2,3] [4, 3, -2, -1, 3, 3, -inf, -inf, -inf, 3, 1, 3]");
  expect_result("matmul", {k, q}, "f32[2,3,2] [14, 0, 14, 0, 5, -6, -8, -16, -12, -4, 8, 16]");
  expect_result("attention scale=0.25", {q, k, v}, "f32[2,2,1] [1.853649, 2.397795, 3.953148, -1.031606]");
  expect_result("attention scale=0.25 causal=true", {q, k, v}, "f32[2,2,1] [4, 3, 2, -2.259764]");
  expect_result("attention scale=0.25 undefined_rows=zero_if_masked", {q, k, v, bias},
                "f32[2,2,1] [3.45659, 1.130836, 0, 1.82595]");
  expect_result("attention scale=0.25", {q, k, v, bias}, "f32[2,2,1] [3.45659, 1.130836, nan, 1.82595]");
}

TEST(Evaluate, Windows) {
  const Array x = array(
      "f32[1,3,4,2] [0, -2, 1, 0, 4, 1, 1, 0, -2, -2, 0, 0, -4, 2, 0, 1, 0, 3, 4, 0, 4, -2, 2, "
      "3]");
  const Array filter = array("f32[2,2,2,1] [-4, 1, -1, 0, -3, 4, 1, 4]");
  const Array grouped = array("f32[2,2,1,4] [1, 3, -1, -2, -3, 3, 3, -2, 0, 0, -3, -3, -3, 1, 3, 3]");
  expect_result("conv size=[2,2] strides=[2,1] dilations=[1,2] pad_before=[1,0] pad_after=[0,1]", {x, filter},
                "f32[1,2,3,1] [0, -2, -8, 18, 2, -2]");
  expect_result("conv size=[2,2] strides=[1,2] dilations=[1,1] pad_before=[0,0] pad_after=[0,0] groups=2",
                {x, grouped}, "f32[1,2,2,4] [-3, 3, 8, 10, 1, 15, -4, -5, -14, -2, -7, -5, -10, -10, 16, 9]");
  expect_result(
      "pool reduction=max size=[2,3] strides=[2,2] dilations=[1,1] pad_before=[1,1] "
      "pad_after=[1,1]",
      {x}, "f32[1,2,2,2] [1, 0, 4, 1, 4, 3, 4, 3]");
  expect_result(
      "pool reduction=sum size=[2,3] strides=[2,2] dilations=[1,1] pad_before=[1,1] "
      "pad_after=[1,1]",
      {x}, "f32[1,2,2,2] [1, -2, 6, 1, 2, 1, 6, 4]");
}

TEST(Evaluate, Packing) {
  const Array x = array("f32[2,4] [1, 2, 3, 4, 5, 6, 7, 8]");
  const Array panels = array(
      "f32[2,2,16] [1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 6, 0, 0, 0, 0, 0, 0, 0, "
      "0, 0, 0, 0, 0, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 8, 0, 0, 0, 0, "
      "0, 0, 0, 0, 0, 0, 0, 0, 0, 0]");
  EXPECT_TRUE(run("pack groups=2", {x}) == panels);
  EXPECT_TRUE(run("unpack groups=2 columns=4", {panels}) == x);
}

/// These follow GraphIr's own rules: the frameworks leave them undefined.
TEST(Evaluate, EdgesOfIntegers) {
  const Array a = array("i64[2] [7, -9223372036854775808]"), b = array("i64[2] [8, -1]");
  for (const char* op : {"div", "rem"})
    EXPECT_THAT(error_of([&] { run(op, {a, array("i64[2] [1, 0]")}); }),
                testing::HasSubstr("integer division by zero"));
  expect_result("div", {a, b}, "i64[2] [0, -9223372036854775808]");
  expect_result("rem", {a, b}, "i64[2] [7, 0]");
  expect_result("cast to=i8", {array("f32[3] [nan, 1e9, -inf]")}, "i8[3] [0, 127, -128]");
  expect_result("reduce reduction=max axes=[0]", {array("i8[0] []")}, "i8[1] [-128]");
}

TEST(Evaluate, AnIndexOutOfRangeFails) {
  const Array x = array("f32[2] [1, 2]");
  EXPECT_EQ(error_of([&] { run("gather shape=[1] strides=[0] stride=1 limit=2", {x, array("i64[1] [2]")}); }),
            "gather: index 2 is out of range for an axis of size 2");
  EXPECT_EQ(error_of([&] {
              run("gather shape=[1] strides=[0] stride=1 limit=2 wraps=false", {x, array("i64[1] [-1]")});
            }),
            "gather: index -1 is out of range for an axis of size 2");
}

TEST(Interpreter, KeepsVariablesAndBindsSymbolsThroughBodies) {
  const Module module = parse_module(R"(
    variable total = i64[] [100]
    dim n in 0:4
    graph(%x: f32[n]) {
      check n <= 3 "too long" from "here"
      %old = read_variable variable=total dtype=i64
      %new = fused %old body=graph(%a: i64[]) {
        %n = dims values=[2*n]
        %sum = add %a, %n
        return %sum
      }
      write_variable %new variable=total
      return %new
    })");
  Interpreter interpreter(module);
  const auto run_with = [&](int64_t n) {
    return interpreter.run({Array(DType::f32, {n})})[0].values<int64_t>()[0];
  };
  EXPECT_EQ(run_with(3), 106);
  EXPECT_EQ(run_with(1), 108);
  EXPECT_EQ(error_of([&] { run_with(4); }), "here: too long (needs n <= 3)");
  EXPECT_EQ(error_of([&] { run_with(5); }), "input 'x': expected f32[n], got f32[5]");
}

}  // namespace
}  // namespace kiln
