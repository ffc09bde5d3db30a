#include "kiln/ir/shape/dim.h"

#include <algorithm>
#include <numeric>

#include "kiln/ir/shape/polynomial.h"
#include "kiln/ir/text/quoting.h"

namespace kiln {
namespace {

Dim make_atom(DimOp op, std::string_view name, Dim a, Dim b) {
  const Bounds bounds = apply(op, a.bounds(), b.bounds());
  if (bounds.min == bounds.max) return bounds.min;
  return Polynomial::intern({fmt::format("{}({}, {})", name, a, b), bounds, std::nullopt, op, a, b, {}});
}

Dim make_commutative_atom(DimOp op, std::string_view name, Dim a, Dim b) {
  return to_string(a) < to_string(b) ? make_atom(op, name, b, a) : make_atom(op, name, a, b);
}

const Atom* atom_of(Dim dim, DimOp op) {
  const Atom* atom = Polynomial::lone_atom(dim);
  return atom && !atom->symbol && atom->op == op ? atom : nullptr;
}

/// Intervals alone cannot show `n - min(n, 8) >= 0`, so this also tries each case of a min or max.
bool is_nonnegative(Dim dim, int cases_left) {
  if (dim.bounds().min >= 0) return true;
  if (cases_left == 0) return false;
  for (const Term& term : Polynomial::of(dim).terms) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() > 1 || atom.symbol || (atom.op != DimOp::min && atom.op != DimOp::max)) continue;
    const auto holds_with = [&](Dim operand) {
      return is_nonnegative(dim + (operand - atom.self) * term.coefficient, cases_left - 1);
    };
    const bool either_suffices = (atom.op == DimOp::max) == (term.coefficient > 0);
    return either_suffices ? holds_with(atom.left) || holds_with(atom.right)
                           : holds_with(atom.left) && holds_with(atom.right);
  }
  return false;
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
  // Strided layers nest divisions; (x / a + k) / b is (x + k * a) / (a * b).
  if (const Atom* inner = atom_of(inside - addend, DimOp::floor_divide);
      inner && inner->right.is_constant() && inner->right.constant() > 0)
    return outside + floor_div(inner->left + inner->right * addend, inner->right * divisor);
  return outside + make_atom(DimOp::floor_divide, "floordiv", inside, divisor);
}

/// Whether `dim` can be 1 only when `part` is.
bool stretches_over(Dim dim, Dim part) {
  const Atom* atom = atom_of(dim, DimOp::stretch);
  return dim == part || (atom && (stretches_over(atom->left, part) || stretches_over(atom->right, part)));
}

}  // namespace

Dim Dim::symbol(const std::string& name, Bounds bounds) {
  if (bounds.min > bounds.max)
    fail("dimension {} cannot lie between {} and {}", name, bounds.min, bounds.max);
  if (bounds.min == bounds.max) return bounds.min;
  return Polynomial::intern({quote_unless_identifier(name), bounds, name, {}, {}, {}, {}});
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

void Dim::collect_symbols(std::vector<Dim>& found) const {
  if (is_constant()) return;
  for (const Term& term : *terms_)
    for (const Atom* atom : term.factors) {
      if (atom->symbol && std::ranges::find(found, atom->self) == found.end()) found.push_back(atom->self);
      atom->left.collect_symbols(found);
      atom->right.collect_symbols(found);
    }
}

Dim Dim::substitute(const std::map<std::string, Dim>& replacements) const {
  return fold<Dim>([](int64_t value) { return Dim(value); },
                   [&](Dim symbol) {
                     const auto found = replacements.find(*symbol.symbol_name());
                     return found == replacements.end() ? symbol : found->second;
                   },
                   [](DimOp op, Dim a, Dim b) { return apply(op, a, b); });
}

int64_t Dim::evaluate(const SymbolValues& values) const {
  return fold<int64_t>([](int64_t value) { return value; },
                       [&](Dim symbol) {
                         const auto found = values.find(*symbol.symbol_name());
                         if (found == values.end()) fail("dimension {} has no value", symbol);
                         return found->second;
                       },
                       [](DimOp op, int64_t a, int64_t b) { return apply(op, a, b); });
}

size_t Dim::hash() const { return std::hash<const void*>{}(terms_) * 31 + static_cast<size_t>(constant_); }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.constant(), b.constant());
  Polynomial sum = Polynomial::of(a);
  const Polynomial addend = Polynomial::of(b);
  sum.constant = checked_add(sum.constant, addend.constant);
  sum.terms.insert(sum.terms.end(), addend.terms.begin(), addend.terms.end());
  return std::move(sum).intern();
}

Dim operator-(Dim a) { return a * -1; }

Dim operator-(Dim a, Dim b) { return a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant(), b.constant());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto all_terms = [](Dim dim) {
    Polynomial polynomial = Polynomial::of(dim);
    if (polynomial.constant != 0) polynomial.terms.push_back({polynomial.constant, {}});
    return polynomial.terms;
  };
  Polynomial product;
  const std::vector<Term> right_terms = all_terms(b);
  for (const Term& left : all_terms(a))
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
  return make_atom(DimOp::floor_divide, "floordiv", a, b);
}

Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }

Dim min(Dim a, Dim b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return make_commutative_atom(DimOp::min, "min", a, b);
}

Dim max(Dim a, Dim b) {
  if (provably_at_most(b, a)) return a;
  if (provably_at_most(a, b)) return b;
  return make_commutative_atom(DimOp::max, "max", a, b);
}

Dim stretch(Dim a, Dim b) {
  if (a == 1) return b;
  if (b == 1 || provably_different(a, 1) || stretches_over(a, b)) return a;
  if (const Atom* atom = atom_of(b, DimOp::stretch); atom && atom->left == a) return b;
  return make_atom(DimOp::stretch, "stretch", a, b);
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

bool provably_at_most(Dim a, Dim b) {
  const Bounds left = a.bounds(), right = b.bounds();
  if (left.max <= right.min || a == b) return true;
  if (left.min > right.max) return false;
  // Exporters write "no limit" as the largest integer, which leaves no room to subtract.
  const auto is_huge = [](Dim dim) {
    const int64_t constant = Polynomial::of(dim).constant;
    return constant > unbounded / 2 || constant < -unbounded / 2;
  };
  return !is_huge(a) && !is_huge(b) && is_nonnegative(b - a, 4);
}

bool provably_different(Dim a, Dim b) {
  const Bounds left = a.bounds(), right = b.bounds();
  if (left.max < right.min || right.max < left.min) return true;
  if (a.is_constant() || b.is_constant()) return false;
  return provably_at_most(a + 1, b) || provably_at_most(b + 1, a);
}

std::string to_string(Dim dim) {
  const Polynomial polynomial = Polynomial::of(dim);
  std::string text;
  const auto append = [&](int64_t coefficient, const std::vector<const Atom*>& factors) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    const uint64_t magnitude = coefficient < 0 ? 0 - static_cast<uint64_t>(coefficient) : coefficient;
    std::string product = magnitude != 1 || factors.empty() ? std::to_string(magnitude) : "";
    for (const Atom* atom : factors) product += (product.empty() ? "" : "*") + atom->text;
    text += product;
  };
  for (const Term& term : polynomial.terms) append(term.coefficient, term.factors);
  if (polynomial.constant != 0 || text.empty()) append(polynomial.constant, {});
  return text;
}

}  // namespace kiln
