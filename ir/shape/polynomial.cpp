#include "kiln/ir/shape/polynomial.h"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

namespace kiln {
namespace {

uint64_t mix(uint64_t seed, uint64_t next) {
  const uint64_t product = (seed ^ next) * 0x9e3779b97f4a7c15U;
  return product ^ (product >> 29);
}

uint64_t fingerprint_of(Dim dim) {
  uint64_t hash = mix(1, dim.addend());
  for (const Term& term : dim.terms()) {
    hash = mix(hash, term.coefficient);
    for (const Atom* atom : term.factors) hash = mix(hash, atom->fingerprint);
  }
  return hash;
}

/// Fills in what follows from the atom's parts, other than a symbol's view of its own name.
void summarize(Atom& atom) {
  constexpr int64_t most_leaves = 1'000'000;
  atom.fingerprint = mix(mix(mix(1, static_cast<uint64_t>(atom.op)), atom.bounds.min), atom.bounds.max);
  for (const char letter : atom.symbol.value_or(""))
    atom.fingerprint = mix(atom.fingerprint, static_cast<uint8_t>(letter));
  if (atom.symbol) return;
  atom.leaves = std::min(leaves_of(atom.left) + leaves_of(atom.right), most_leaves);
  for (const Dim operand : {atom.left, atom.right}) {
    atom.fingerprint = mix(atom.fingerprint, fingerprint_of(operand));
    for (const Term& term : operand.terms()) {
      atom.depth = std::max(atom.depth, term.factors.back()->depth + 1);
      if (atom.first_name.empty()) atom.first_name = term.factors.front()->first_name;
    }
  }
}

bool atom_before(const Atom* a, const Atom* b) {
  return a != b && std::tie(a->depth, a->first_name, a->fingerprint, a) <
                       std::tie(b->depth, b->first_name, b->fingerprint, b);
}

bool factors_before(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, atom_before);
}

struct TermsOrder {
  bool operator()(const std::vector<Term>& a, const std::vector<Term>& b) const {
    return std::ranges::lexicographical_compare(a, b, [](const Term& x, const Term& y) {
      return std::tie(x.coefficient, x.factors) < std::tie(y.coefficient, y.factors);
    });
  }
};

/// Entries live as long as the process, so a Dim needs no owner.
struct Interned {
  std::recursive_mutex mutex;
  std::set<std::vector<Term>, TermsOrder> polynomials;
  std::unordered_multimap<uint64_t, Atom> atoms;  // by fingerprint
};

Interned& interned() {
  static Interned& table = *new Interned;
  // A forked child must find the table whole, and cannot unlock what its parent's thread has locked.
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { table.mutex.lock(); }, [] { table.mutex.unlock(); }, [] { std::construct_at(&table.mutex); });
  return table;
}

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -unbounded, unbounded));
}

bool is_infinite(int64_t end) { return end == unbounded || end <= -unbounded; }

Bounds hull(std::initializer_list<int64_t> values) { return {std::min(values), std::max(values)}; }

}  // namespace

Polynomial Polynomial::of(Dim dim) { return {dim.constant_, dim.terms_ ? *dim.terms_ : std::vector<Term>{}}; }

Dim Polynomial::intern() && {
  for (Term& term : terms) std::ranges::sort(term.factors, atom_before);
  std::ranges::sort(terms, factors_before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty())
      constant = checked_add(constant, term.coefficient);
    else if (!merged.empty() && merged.back().factors == term.factors)
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim dim = constant;
  if (merged.empty()) return dim;
  const std::scoped_lock lock(interned().mutex);
  dim.terms_ = &*interned().polynomials.insert(std::move(merged)).first;
  return dim;
}

Dim Polynomial::intern(Atom atom) {
  summarize(atom);
  const auto parts = [](const Atom& each) {
    return std::tie(each.symbol, each.bounds, each.op, each.left, each.right);
  };
  const std::scoped_lock lock(interned().mutex);
  auto& atoms = interned().atoms;
  for (auto [known, end] = atoms.equal_range(atom.fingerprint); known != end; ++known)
    if (parts(known->second) == parts(atom)) return known->second.self;
  Atom& stored = atoms.emplace(atom.fingerprint, atom)->second;
  if (stored.symbol) stored.first_name = *stored.symbol;
  return stored.self = Polynomial{0, {{1, {&stored}}}}.intern();
}

const Atom* Polynomial::lone_atom(Dim dim) {
  if (dim.is_constant()) return nullptr;
  const Atom* first = dim.terms_->front().factors.front();
  return first->self == dim ? first : nullptr;
}

bool precedes(Dim a, Dim b) {
  const auto term_before = [](const Term& x, const Term& y) {
    return x.factors != y.factors ? factors_before(x, y) : x.coefficient < y.coefficient;
  };
  if (std::ranges::lexicographical_compare(a.terms(), b.terms(), term_before)) return true;
  return a.terms().data() == b.terms().data() && a.addend() < b.addend();
}

int64_t leaves_of(Dim dim) {
  int64_t leaves = dim.is_constant() || dim.addend() != 0 ? 1 : 0;
  for (const Term& term : dim.terms())
    for (const Atom* atom : term.factors) leaves += atom->leaves;
  return leaves;
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size {} + {} does not fit in 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("the size {} * {} does not fit in 64 bits", a, b);
  return product;
}

int64_t apply(DimOp op, int64_t a, int64_t b) {
  switch (op) {
    case DimOp::add: return checked_add(a, b);
    case DimOp::multiply: return checked_multiply(a, b);
    case DimOp::floor_divide:
      if (b == 0 || b == -1) return checked_multiply(a, b);
      return a / b - (a % b != 0 && (a < 0) != (b < 0));
    case DimOp::min: return std::min(a, b);
    case DimOp::max: return std::max(a, b);
    case DimOp::stretch: return a == 1 ? b : a;
  }
  __builtin_unreachable();
}

Bounds apply(DimOp op, Bounds a, Bounds b) {
  const auto sum = [](int64_t x, int64_t y, int64_t infinity) {
    return x == infinity || y == infinity ? infinity : saturate(static_cast<__int128>(x) + y);
  };
  const auto product = [](int64_t x, int64_t y) { return saturate(static_cast<__int128>(x) * y); };
  const auto quotient = [](int64_t x, int64_t y) {
    return is_infinite(x) ? x : apply(DimOp::floor_divide, x, y);
  };
  switch (op) {
    case DimOp::add: return {sum(a.min, b.min, -unbounded), sum(a.max, b.max, unbounded)};
    case DimOp::multiply:
      return hull(
          {product(a.min, b.min), product(a.min, b.max), product(a.max, b.min), product(a.max, b.max)});
    case DimOp::floor_divide:
      if (b.min > 0 && b.max != unbounded)
        return hull(
            {quotient(a.min, b.min), quotient(a.min, b.max), quotient(a.max, b.min), quotient(a.max, b.max)});
      return b.min >= 0 ? hull({a.min, a.max, 0}) : Bounds{-unbounded, unbounded};
    case DimOp::min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case DimOp::max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case DimOp::stretch: return hull({a.min, a.max, b.min, b.max});
  }
  __builtin_unreachable();
}

}  // namespace kiln
