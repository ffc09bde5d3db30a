#include "kiln/ir/shape/dim.h"

#include <algorithm>
#include <numeric>

#include "kiln/ir/shape/polynomial.h"

namespace kiln {
namespace {

// Beyond these, a sum or a product stays whole, as an atom. Repeated multiplying out would otherwise take
// exponential time.
constexpr size_t most_terms = 1024;
constexpr size_t most_products = 256;
constexpr size_t most_factors = 64;

Dim make_atom(DimOp op, Dim a, Dim b) {
  const Bounds bounds = apply(op, a.bounds(), b.bounds());
  if (bounds.min == bounds.max) return bounds.min;
  return Polynomial::intern({.op = op, .left = a, .right = b, .bounds = bounds});
}

Dim make_commutative_atom(DimOp op, Dim a, Dim b) {
  return precedes(a, b) ? make_atom(op, b, a) : make_atom(op, a, b);
}

const Atom* atom_of(Dim dim, DimOp op) {
  const Atom* atom = Polynomial::lone_atom(dim);
  return atom && !atom->symbol && atom->op == op ? atom : nullptr;
}

/// `min` or `max`, where neither operand is known to win.
Dim make_extreme(DimOp op, Dim a, Dim b) {
  if (a.is_constant()) std::swap(a, b);
  // Repeated slices nest clamps, of which the outer one is the stricter: max(max(n, 0) - 1, 0) is max(n - 1,
  // 0).
  const Atom* inner = b.is_constant() ? atom_of(a - a.addend(), op) : nullptr;
  if (inner && inner->right.is_constant())
    return apply(op, inner->left + a.addend(), apply(op, inner->right + a.addend(), b));
  return make_commutative_atom(op, a, b);
}

/// With the addend as a term of no factors.
std::vector<Term> all_terms(Dim dim) {
  std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
  if (dim.addend() != 0) terms.push_back({dim.addend(), {}});
  return terms;
}

size_t degree_of(Dim dim) {
  size_t degree = 0;
  for (const Term& term : dim.terms()) degree = std::max(degree, term.factors.size());
  return degree;
}

std::optional<Term> divide_term(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom* factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// Long division by the divisor's term of highest degree.
std::optional<Dim> exact_quotient(Dim dividend, Dim divisor) {
  const auto degree = [](const Term& term) { return term.factors.size(); };
  const Term lead = std::ranges::max(Polynomial::of(divisor).terms, {}, degree);
  Dim quotient;
  for (int step = 0; step < 16 && dividend != 0; ++step) {
    std::optional<Term> best;
    for (const Term& term : Polynomial::of(dividend).terms)
      if (auto part = divide_term(term, lead); part && (!best || degree(*part) > degree(*best))) best = part;
    if (!best) return std::nullopt;
    const Dim part = Polynomial{0, {*best}}.intern();
    quotient += part;
    dividend = dividend - part * divisor;
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

Dim divide_by_constant(Dim dividend, int64_t divisor) {
  const Polynomial all = Polynomial::of(dividend);
  Polynomial whole{apply(DimOp::floor_divide, all.constant, divisor), {}};
  Polynomial rest{all.constant - whole.constant * divisor, {}};
  int64_t common = divisor;
  for (const Term& term : all.terms) {
    if (term.coefficient % divisor == 0) {
      whole.terms.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.terms.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  for (Term& term : rest.terms) term.coefficient /= common;
  rest.constant /= common;
  divisor /= common;
  const int64_t addend = rest.constant;
  const Dim outside = std::move(whole).intern();
  const Dim inside = std::move(rest).intern();
  if (divisor == 1) return outside + inside;
  // Rounding up is written both as -(-x / d) and as (x + d - 1) / d.
  if (!inside.is_constant() &&
      std::ranges::all_of(inside.terms(), [](const Term& term) { return term.coefficient < 0; }))
    return outside - floor_div(-inside + (divisor - 1), divisor);
  // Strided layers nest divisions; (x / a + k) / b is (x + k * a) / (a * b).
  if (const Atom* inner = atom_of(inside - addend, DimOp::floor_divide);
      inner && inner->right.is_constant() && inner->right.constant() < unbounded / 4 / divisor)
    return outside + floor_div(inner->left + inner->right * addend, inner->right * divisor);
  return outside + make_atom(DimOp::floor_divide, inside, divisor);
}

/// Whether `dim` can be 1 only when `part` is. It looks at only so much of a long chain of broadcasts.
bool stretches_over(Dim dim, Dim part) {
  constexpr size_t most_links = 64;
  std::vector<Dim> links{dim};
  for (size_t next = 0; next < std::min(links.size(), most_links); ++next) {
    if (links[next] == part) return true;
    if (const Atom* atom = atom_of(links[next], DimOp::stretch))
      links.insert(links.end(), {atom->left, atom->right});
  }
  return false;
}

}  // namespace

Dim Dim::symbol(const std::string& name, Bounds bounds) {
  if (bounds.min > bounds.max)
    fail("dimension {} cannot lie between {} and {}", name, bounds.min, bounds.max);
  if (bounds.min == bounds.max) return bounds.min;
  return Polynomial::intern({.symbol = name, .bounds = bounds});
}

int64_t Dim::constant() const {
  if (!is_constant()) fail("expected a fixed size, got {}; fix it with --dim", *this);
  return constant_;
}

std::optional<std::string> Dim::symbol_name() const {
  const Atom* atom = Polynomial::lone_atom(*this);
  return atom ? atom->symbol : std::nullopt;
}

Bounds Dim::bounds() const {
  Bounds sum{constant_, constant_};
  if (is_constant()) return sum;
  for (const Term& term : *terms_) {
    Bounds product{term.coefficient, term.coefficient};
    for (const Atom* atom : term.factors) product = apply(DimOp::multiply, product, atom->bounds);
    sum = apply(DimOp::add, sum, product);
  }
  return sum;
}

size_t Dim::hash() const { return std::hash<const void*>{}(terms_) * 31 + static_cast<size_t>(constant_); }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.constant(), b.constant());
  Polynomial sum = Polynomial::of(a);
  const Polynomial addend = Polynomial::of(b);
  sum.constant = checked_add(sum.constant, addend.constant);
  sum.terms.insert(sum.terms.end(), addend.terms.begin(), addend.terms.end());
  const Dim total = std::move(sum).intern();
  return total.terms().size() > most_terms ? make_commutative_atom(DimOp::add, a, b) : total;
}

Dim operator-(Dim a) { return a * -1; }

Dim operator-(Dim a, Dim b) { return a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant(), b.constant());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const std::vector<Term> left_terms = all_terms(a), right_terms = all_terms(b);
  const size_t products = left_terms.size() * right_terms.size();
  if (products > std::max({most_products, left_terms.size(), right_terms.size()}) ||
      degree_of(a) + degree_of(b) > most_factors)
    return make_commutative_atom(DimOp::multiply, a, b);
  Polynomial product;
  for (const Term& left : left_terms)
    for (const Term& right : right_terms) {
      Term& term = product.terms.emplace_back(left);
      term.coefficient = checked_multiply(left.coefficient, right.coefficient);
      term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
    }
  return std::move(product).intern();
}

Dim floor_div(Dim a, Dim b) {
  if (b.is_constant()) {
    if (a.is_constant()) return apply(DimOp::floor_divide, a.constant(), b.constant());
    if (b == 0) return 0;
    return b.constant() > 0 ? divide_by_constant(a, b.constant()) : floor_div(-a, -b);
  }
  // Where the divisor is zero this differs from the stated zero, but n * 8 / n has to be 8 for a
  // reshape to keep its fixed sizes, and a division of sizes by zero has no right answer.
  if (const auto quotient = exact_quotient(a, b)) return *quotient;
  return make_atom(DimOp::floor_divide, a, b);
}

Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }

Dim min(Dim a, Dim b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return make_extreme(DimOp::min, a, b);
}

Dim max(Dim a, Dim b) {
  if (provably_at_most(b, a)) return a;
  if (provably_at_most(a, b)) return b;
  return make_extreme(DimOp::max, a, b);
}

Dim stretch(Dim a, Dim b) {
  if (a == 1) return b;
  if (b == 1 || provably_different(a, 1) || stretches_over(a, b)) return a;
  if (const Atom* atom = atom_of(b, DimOp::stretch); atom && atom->left == a) return b;
  return make_atom(DimOp::stretch, a, b);
}

Dim apply(DimOp op, Dim a, Dim b) {
  switch (op) {
    case DimOp::add: return a + b;
    case DimOp::multiply: return a * b;
    case DimOp::floor_divide: return floor_div(a, b);
    case DimOp::min: return min(a, b);
    case DimOp::max: return max(a, b);
    case DimOp::stretch: return stretch(a, b);
  }
  __builtin_unreachable();
}

}  // namespace kiln
