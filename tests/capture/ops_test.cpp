// What ONNX's operators do not reach; tests/onnx compares the rest with other implementations.
#include "kiln/capture/ops.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kiln/capture/capture.h"
#include "kiln/ir/interpret/interpreter.h"

namespace kiln {
namespace {

using enum DType;
using testing::ElementsAre;
using Numbers = std::vector<double>;

/// Applies `function` to a vector whose length is free, so that nothing folds.
Numbers run(const std::function<Tensor(const Tensor&)>& function, const Numbers& values, DType dtype = f32) {
  Capture capture;
  const Tensor result = function(capture.input("x", dtype, {Dim::symbol("n")}));
  capture.end_entry({.outputs = {{{"y", result}}}});
  const Module module = capture.finish();
  return Interpreter(module).run({Array::of(dtype, {std::ssize(values)}, values)})[0].values<double>();
}

void expect_close(const Numbers& actual, const Numbers& exact, DType dtype, const Numbers& arguments) {
  const double epsilon = dtype == f32 ? 0x1p-23 : 0x1p-52;
  const Numbers expected = Array::of(dtype, {std::ssize(exact)}, exact).values<double>();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    EXPECT_LE(std::abs(actual[i] / expected[i] - 1), 4 * epsilon) << "at " << arguments[i];
  }
}

TEST(Math, CompositesAreAccurateOverTheirWholeRange) {
  struct Case {
    const char* name;
    Tensor (*op)(const Operand&);
    double (*reference)(double);
  };
  Numbers arguments{NAN};
  for (const float size : {0.F, 1e-30F, 1e-8F, 1e-3F, 0.3F, 0.42F, 0.5F, 0.9999F, 1.F, 1.0001F, 2.F, 7.F,
                           21.F, 89.F, 1e10F, 1e30F, INFINITY})
    arguments = joined(arguments, {size, -size});
  for (const auto& [name, op, reference] : std::initializer_list<Case>{{"exp2", ops::exp2, std::exp2},
                                                                       {"expm1", ops::expm1, std::expm1},
                                                                       {"log2", ops::log2, std::log2},
                                                                       {"log10", ops::log10, std::log10},
                                                                       {"log1p", ops::log1p, std::log1p},
                                                                       {"tan", ops::tan, std::tan},
                                                                       {"asin", ops::asin, std::asin},
                                                                       {"acos", ops::acos, std::acos},
                                                                       {"atan", ops::atan, std::atan},
                                                                       {"sinh", ops::sinh, std::sinh},
                                                                       {"cosh", ops::cosh, std::cosh},
                                                                       {"asinh", ops::asinh, std::asinh},
                                                                       {"acosh", ops::acosh, std::acosh},
                                                                       {"atanh", ops::atanh, std::atanh},
                                                                       {"trunc", ops::trunc, std::trunc}}) {
    SCOPED_TRACE(name);
    Numbers exact;
    for (const double x : arguments) exact.push_back(reference(x));
    for (const DType dtype : {f32, f64}) expect_close(run(op, arguments, dtype), exact, dtype, arguments);
  }
}

TEST(Math, Atan2AndHypotHandleZerosAndInfinities) {
  const Numbers arguments{0, -0.0, 1, -3, 0x1p100, INFINITY, -INFINITY, NAN};
  for (const double x : arguments) {
    Numbers angles, lengths;
    for (const double y : arguments) {
      angles.push_back(std::atan2(y, x));
      lengths.push_back(std::hypot(y, x));
    }
    expect_close(run([&](const Tensor& y) { return ops::atan2(y, x); }, arguments), angles, f32, arguments);
    expect_close(run([&](const Tensor& y) { return ops::hypot(y, x); }, arguments), lengths, f32, arguments);
  }
}

TEST(Arithmetic, DivisionRoundsAsInPython) {
  for (const DType dtype : {i32, f32}) {
    EXPECT_THAT(run([](const Tensor& x) { return ops::floor_divide(x, -2); }, {7, -7, 6}, dtype),
                ElementsAre(-4, 3, -3));
    EXPECT_THAT(run([](const Tensor& x) { return x % -2; }, {7, -7, 6}, dtype), ElementsAre(-1, -1, 0));
  }
  EXPECT_THAT(run([](const Tensor& x) { return ops::floor_divide(x, 0.1); }, {1}, f64), ElementsAre(9));
}

TEST(Slicing, ClampsAsPythonDoesAtEveryLength) {
  const Ints bounds{-unbounded, -4, -1, 0, 2, 4, INT32_MAX, unbounded};
  for (const Numbers& values : {Numbers{}, Numbers{0}, Numbers{0, 1, 2}, Numbers{0, 1, 2, 3, 4, 5}})
    for (const int64_t start : bounds)
      for (const int64_t stop : bounds)
        for (const int64_t step : {1, 2, -1, -3}) {
          const int64_t n = std::ssize(values), low = step > 0 ? 0 : -1;
          const auto clamp = [&](int64_t i) { return std::clamp(i < 0 ? i + n : i, low, low + n); };
          Numbers expected;
          for (int64_t i = clamp(start); (clamp(stop) - i) * step > 0; i += step) expected.push_back(i);
          EXPECT_EQ(run([&](const Tensor& x) { return ops::slice(x, 0, start, stop, step); }, values),
                    expected)
              << n << ' ' << start << ':' << stop << ':' << step;
        }
}

TEST(Slicing, MovesElements) {
  const Numbers five{1, 2, 3, 4, 5};
  EXPECT_THAT(run([](const Tensor& x) { return ops::roll(x, -7, 0); }, five), ElementsAre(3, 4, 5, 1, 2));
  EXPECT_THAT(run([](const Tensor& x) { return ops::unfold(x, 0, 2, 2); }, five), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(run([](const Tensor& x) { return ops::slice_scatter(x, ops::zeros({2}), 0, -4, 2); }, five),
              ElementsAre(1, 0, 3, 0, 5));
  const auto from_first = [](const Tensor& x) { return ops::dynamic_slice(x, 0, ops::select(x, 0, 0), 2); };
  EXPECT_THAT(run(from_first, {2, 7, 8, 9}, i64), ElementsAre(8, 9));
  EXPECT_THROW(run(from_first, {3, 7, 8, 9}, i64), Error);
}

TEST(Indexing, GatherNdChecksEachComponent) {
  const auto look_up = [](const Tensor& x) {
    return ops::gather_nd(ops::reshape(ops::arange(6), {2, 3}), ops::reshape(x, {-1, 2}));
  };
  EXPECT_THAT(run(look_up, {1, -1, -2, 1}, i64), ElementsAre(5, 1));
  EXPECT_THROW(run(look_up, {0, 3}, i64), Error);
}

TEST(Composites, GiveWhatPyTorchDefines) {
  EXPECT_THAT(run([](const Tensor& x) { return ops::adaptive_avg_pool(x, {3}); }, {1, 2, 3, 4, 5}),
              ElementsAre(1.5, 3, 4.5));
  EXPECT_THAT(run([](const Tensor& x) { return ops::var(x, 0, false, 1); }, {1, 3, 5}), ElementsAre(4));
  EXPECT_THAT(run([](const Tensor& x) { return ops::argmin(x, 0); }, {1, NAN, 0, NAN}), ElementsAre(1));
  EXPECT_THAT(run([](const Tensor& x) { return ops::cross(x, ops::arange(3)); }, {1, 5, 2}),
              ElementsAre(8, -2, 1));
  EXPECT_THAT(run([](const Tensor& x) { return ops::outer(x, ops::linspace(1, 2, 3)); }, {2}),
              ElementsAre(2, 3, 4));
  EXPECT_THAT(run([](const Tensor& x) { return ops::stack({ops::all(x), ops::any(x)}); }, {0, 2}),
              ElementsAre(0, 1));
  EXPECT_THAT(run([](const Tensor& x) { return ops::linear(x, ops::ones({1, 2}), ops::ones({1})); }, {2, 3}),
              ElementsAre(6));
  EXPECT_THAT(run(ops::log_sigmoid, {-200, INFINITY}), ElementsAre(-200, 0));
  EXPECT_THAT(run([](const Tensor& x) { return ops::softmin(x); }, {0, INFINITY}), ElementsAre(1, 0));
}

}  // namespace
}  // namespace kiln
