#include <cmath>

#include "helpers.h"
#include "kiln/ir/primitives/generators.h"

namespace kiln {
namespace {

const Dim n = Dim::symbol("n"), m = Dim::symbol("m", {1, 12}), k = Dim::symbol("k", {-5, 5});
const std::vector<Dim> symbols{n, m, k};

SymbolValues random_values(Random& random) {
  return {{"n", random.between(0, 1) ? random.between(0, 3) : random.between(0, 100)},
          {"m", random.between(1, 12)},
          {"k", random.between(-5, 5)}};
}

int64_t apply_plainly(DimOp op, int64_t a, int64_t b) {
  switch (op) {
    case DimOp::add: return a + b;
    case DimOp::multiply: return a * b;
    case DimOp::floor_divide: return std::floor(static_cast<long double>(a) / b);
    case DimOp::min: return a < b ? a : b;
    case DimOp::max: return a < b ? b : a;
    case DimOp::stretch: break;
  }
  return a == 1 ? b : a;
}

/// Calls `property` with random pairs of expressions, each at several values of the symbols.
void for_random_pairs(const std::function<void(Dim, Dim, const SymbolValues&)>& property) {
  Random random(1);
  for (int i = 0; i < 4000 && !testing::Test::HasFailure(); ++i) {
    const Dim a = random.dim(symbols, random.between(0, 3)), b = random.dim(symbols, random.between(0, 2));
    for (int j = 0; j < 6; ++j) {
      const SymbolValues values = random_values(random);
      SCOPED_TRACE(fmt::format("a = {}, b = {}, n = {}, m = {}, k = {}", a, b, values.at("n"), values.at("m"),
                               values.at("k")));
      property(a, b, values);
    }
  }
}

TEST(Dim, SimplifyingKeepsTheValue) {
  for_random_pairs([](Dim a, Dim b, const SymbolValues& values) {
    const int64_t x = a.evaluate(values), y = b.evaluate(values);
    for (const DimOp op :
         {DimOp::add, DimOp::multiply, DimOp::floor_divide, DimOp::min, DimOp::max, DimOp::stretch}) {
      if (op == DimOp::floor_divide && y == 0) continue;
      EXPECT_EQ(apply(op, a, b).evaluate(values), apply_plainly(op, x, y)) << apply(op, a, b);
    }
    EXPECT_EQ(a.substitute({values.begin(), values.end()}), x);
  });
}

TEST(Dim, BoundsAndProofsHold) {
  for_random_pairs([](Dim a, Dim b, const SymbolValues& values) {
    const int64_t x = a.evaluate(values), y = b.evaluate(values);
    EXPECT_LE(a.bounds().min, x);
    EXPECT_GE(a.bounds().max, x);
    EXPECT_TRUE(x <= y || !provably_at_most(a, b));
    EXPECT_TRUE(x != y || !provably_different(a, b));
  });
}

TEST(Dim, EqualPolynomialsAreOneDim) {
  Random random(2);
  for (int i = 0; i < 1000; ++i) {
    const Dim a = random.dim(symbols, 2), b = random.dim(symbols, 2), c = random.dim(symbols, 2);
    ASSERT_EQ((a + b) * c, c * b + a * c);
    ASSERT_EQ(a + b - a, b);
    ASSERT_EQ((a * b) * c, a * (b * c));
    ASSERT_EQ(floor_div(a * 6, 3), a * 2);
  }
}

TEST(Dim, SimplifiesWhatModelsCompute) {
  EXPECT_EQ(floor_div(n * m * 384, n * 12), m * 32);
  EXPECT_EQ(floor_div((n + 1) * (m + 2), m + 2), n + 1);
  EXPECT_EQ(ceil_div(ceil_div(n, 2), 2), ceil_div(n, 4));
  EXPECT_EQ(min(m, 512), m);
  EXPECT_EQ(min(n, unbounded), n);
  EXPECT_EQ(stretch(stretch(n, m), m), stretch(n, m));
  EXPECT_TRUE(provably_at_most(min(n, 8), n));
  EXPECT_TRUE(provably_different(n + m, n));
  EXPECT_FALSE(provably_at_most(n, m));
}

TEST(Dim, CostsItsNodesAndNotItsText) {
  // Each step uses the last size three times, so the text would have 3^500 symbols.
  Dim size = n;
  int64_t expected = 1000;
  for (int step = 0; step < 500; ++step) {
    const Dim grown = max(size * m - floor_div(size, 3), 0);
    size = min(grown - floor_div(grown, 1009) * 1009, 1008) + min(size, 7);
    expected = std::max<int64_t>(expected * 5 - expected / 3, 0) % 1009 + std::min<int64_t>(expected, 7);
  }
  EXPECT_EQ(size.evaluate({{"n", 1000}, {"m", 5}}), expected);
  EXPECT_EQ(brief(size), "?");

  Graph graph;
  graph.add_input({DType::f32, {n, m}});
  graph.set_outputs(graph.add(Iota{{}, {}, size}, {}, "here")->results());
  EXPECT_TRUE(same_computation(parse_graph(to_text(graph)), graph));
}

TEST(Dim, AProductOfManySumsIsNotMultipliedOut) {
  Dim product = 1;
  SymbolValues values;
  for (int i = 0; i < 40; ++i) {
    const std::string name = fmt::format("size{}", i);
    product = product * (Dim::symbol(name) + 1);
    values[name] = 1;
  }
  EXPECT_EQ(product.evaluate(values), int64_t{1} << 40);
}

TEST(Dim, RefusesWhatItCannotGive) {
  EXPECT_EQ(error_of([] { (n + 1).constant(); }), "expected a fixed size, got n + 1; fix it with --dim");
  EXPECT_EQ(error_of([] { n.evaluate({}); }), "dimension n has no value");
  EXPECT_THAT(error_of([] { Dim(unbounded) + 1; }), testing::HasSubstr("does not fit in 64 bits"));
}

}  // namespace
}  // namespace kiln
