// Casts and integer arithmetic, at the values where they wrap, saturate or round.

#include <fmt/ranges.h>

#include <cmath>

#include "kiln/fixtures/error_of.h"
#include "kiln/ir/primitives/elementwise.h"
#include "linked.h"

namespace kiln {
namespace {

Ints integer_edges() {
  Ints values{0, 1, 2, 3, -1, -2, -3, 7, 8, 31, 32, 63, 64};
  for (const int bits : {7, 15, 31, 63})
    for (const uint64_t step : {-1, 0, 1})
      values.push_back(static_cast<int64_t>((uint64_t{1} << bits) + step));
  return values;
}

/// Powers of two, the ties above them in each float type, and the neighbours of all those.
Array cast_edges(DType dtype) {
  if (is_narrow(dtype)) {
    const Array bits = Array::of(DType::u8, {1 << bits_of(dtype)}, first_axes(1 << bits_of(dtype)));
    return Array(dtype, bits.shape(), bits.bytes(), nullptr).copy();
  }
  if (is_half(dtype)) {
    const Array bits = Array::of(DType::u16, {1 << 16}, first_axes(1 << 16));
    return Array(dtype, bits.shape(), bits.bytes(), nullptr).copy();
  }
  if (!is_float(dtype)) {
    std::vector<uint64_t> values;
    for (int power = 0; power < 64; ++power)
      for (const int digits : {0, 8, 11, 24, 53})
        for (const uint64_t halves : {0, 1, 3})
          for (const uint64_t step : {-1, 0, 1}) {
            const uint64_t base = uint64_t{1} << power, value = base + halves * (base >> digits) + step;
            values.insert(values.end(), {value, -value});
          }
    return Array::of(dtype, {std::ssize(values)}, values);
  }
  std::vector<double> values{0.0, -0.0, NAN, HUGE_VAL, -HUGE_VAL, 65504, 65519.996, 65520, 1e300, 1e-300};
  for (int power = -152; power <= 128; ++power)
    for (const double tie : {0.0, 0.5, 0.25, 0.75, 0x1p-3, 0x7p-3, 0x1p-4, 0xdp-4, 0xfp-4, 0x1p-8, 0x3p-8,
                             0x1p-11, 0x3p-11, 0x1p-24, 0x3p-24})
      for (const double step : {0.0, 0x1p-23, -0x1p-23, 0x1p-52, -0x1p-52})
        for (const double sign : {1, -1}) values.push_back(sign * std::ldexp(1 + tie + step, power));
  return Array::of(dtype, {std::ssize(values)}, values);
}

using EveryType = testing::TestWithParam<int>;

TEST_P(EveryType, CastsToEveryOther) {
  const auto from = static_cast<DType>(GetParam());
  std::string body;
  std::vector<std::string> outputs;
  for (int to = 0; to < scalar_dtype_count; ++to) {
    body += fmt::format("%{0} = cast %x to={0}\n", static_cast<DType>(to));
    outputs.push_back(fmt::format("%{0} as {0}", static_cast<DType>(to)));
  }
  expect_exact(fmt::format("graph(%x: {}[n]) {{\n{}return {}\n}}", from, body, fmt::join(outputs, ", ")),
               {cast_edges(from)});
}

std::string type_name(const testing::TestParamInfo<int>& test) {
  return std::string(to_string(static_cast<DType>(test.param)));
}
INSTANTIATE_TEST_SUITE_P(Numbers, EveryType, testing::Range(0, scalar_dtype_count), type_name);

using EveryIntegerType = testing::TestWithParam<int>;

TEST_P(EveryIntegerType, ComputesEveryFunction) {
  const auto dtype = static_cast<DType>(GetParam());
  std::string body;
  std::vector<std::string> outputs;
  for (int fn = 0; fn < fn_count; ++fn) {
    const FnInfo& function = info(static_cast<Fn>(fn));
    if (!function.accepts(dtype) || function.arity > 2) continue;
    const bool divides = function.name == "div" || function.name == "rem";
    body += fmt::format("%{0} = {0} %x{1}\n", function.name,
                        divides               ? ", %divisor"
                        : function.arity == 2 ? ", %y"
                                              : "");
    outputs.push_back(fmt::format("%{0} as {0}", function.name));
  }
  std::vector<Array> inputs = all_pairs(dtype, integer_edges());
  Ints divisors = inputs[1].values<int64_t>();
  std::ranges::replace(divisors, 0, 1);
  inputs.push_back(Array::of(dtype, {std::ssize(divisors)}, divisors));
  expect_exact(fmt::format("graph(%x: {0}[n], %y: {0}[n], %divisor: {0}[n]) {{\n{1}return {2}\n}}", dtype,
                           body, fmt::join(outputs, ", ")),
               inputs);
}

INSTANTIATE_TEST_SUITE_P(Numbers, EveryIntegerType, testing::Range(0, static_cast<int>(DType::f16)),
                         type_name);

TEST(Numbers, DividingByZeroFailsAndOverflowingWraps) {
  const std::string text =
      "graph(%x: i64[3], %y: i64[3]) {\n%q = div %x, %y\n%r = rem %x, %y\nreturn %q, %r\n}";
  const std::vector inputs{Array::of<int64_t>(DType::i64, {3}, {7, INT64_MIN, -7}),
                           Array::of<int64_t>(DType::i64, {3}, {8, -1, 2})};
  for (const Cpu* cpu : host_levels()) {
    const std::vector<Array> results = run_linked(text, inputs, *cpu);
    EXPECT_EQ(results[0].values<int64_t>(), (Ints{0, INT64_MIN, -3}));
    EXPECT_EQ(results[1].values<int64_t>(), (Ints{7, 0, -1}));
    const Array with_zero = Array::of<int64_t>(DType::i64, {3}, {1, 1, 0});
    EXPECT_THAT(fixtures::error_of([&] { run_linked(text, {inputs[0], with_zero}, *cpu); }),
                testing::HasSubstr("integer division by zero"));
  }
}

TEST(Numbers, ACastRoundsInsideAKernel) {
  for (const char* half : {"f16", "bf16"})
    expect_exact(
        fmt::format("graph(%x: f32[n]) {{\n%h = cast %x to={}\n%y = cast %h to=f32\nreturn %y\n}}", half),
        {cast_edges(DType::f32)});
}

TEST(Numbers, ReductionsPassOnANan) {
  std::vector<double> values(3 * 37, 1);
  values[0] = values[2 * 37 - 1] = NAN;
  for (const char* op :
       {"reduce %x reduction=max axes=[1]", "reduce %x reduction=min axes=[2]",
        "pool %x reduction=max size=[2] strides=[1] dilations=[1] pad_before=[1] pad_after=[0]"})
    expect_exact(fmt::format("graph(%x: f32[1,3,37]) {{\n%y = {}\nreturn %y\n}}", op),
                 {Array::of(DType::f32, {1, 3, 37}, values)});
}

}  // namespace
}  // namespace kiln
