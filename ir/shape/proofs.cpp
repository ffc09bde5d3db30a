// What holds for all values of the symbols.

#include <unordered_map>

#include "kiln/ir/shape/polynomial.h"

namespace kiln {
namespace {

/// Intervals alone cannot show `n - min(n, 8) >= 0` or `n - 2*floordiv(n, 2) >= 0`. This replaces one atom at
/// a time by what bounds it, starting with the outermost, since the others may then cancel.
class NonnegativityProof {
 public:
  bool holds(Dim dim) {
    if (dim.bounds().min >= 0) return true;
    if (dim.bounds().max < 0 || steps_left_-- <= 0) return false;
    const Term* term = outermost(dim);
    if (term == nullptr) return false;
    const Atom& atom = *term->factors.front();
    const Dim others = dim - atom.self * term->coefficient;
    if (atom.op == DimOp::floor_divide) {
      // A whole number is not negative if it is above -1.
      const Dim slack = atom.right - 1;
      return holds(others * atom.right +
                   (term->coefficient > 0 ? atom.left - slack : atom.left) * term->coefficient + slack);
    }
    const auto holds_with = [&](Dim operand) { return holds(others + operand * term->coefficient); };
    return needs_both(*term) ? holds_with(atom.left) && holds_with(atom.right)
                             : holds_with(atom.left) || holds_with(atom.right);
  }

 private:
  static bool needs_both(const Term& term) {
    const DimOp op = term.factors.front()->op;
    return op == (term.coefficient > 0 ? DimOp::min : DimOp::max);
  }

  static bool can_be_bounded(const Term& term) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() > 1 || atom.symbol) return false;
    return atom.op == DimOp::min || atom.op == DimOp::max ||
           (atom.op == DimOp::floor_divide && atom.right.is_constant());
  }

  /// Among equals, taking both cases of an atom loses nothing, so that goes first.
  static const Term* outermost(Dim dim) {
    const auto priority = [](const Term& term) {
      return std::pair(term.factors.front()->depth, needs_both(term));
    };
    const Term* best = nullptr;
    for (const Term& term : dim.terms())
      if (can_be_bounded(term) && (best == nullptr || priority(term) > priority(*best))) best = &term;
    return best;
  }

  int steps_left_ = 24;
};

/// The layers of a network ask the same few questions again and again.
bool provably_nonnegative(Dim dim) {
  constexpr size_t most_remembered = 1 << 14;
  thread_local std::unordered_map<Dim, bool> answers;
  if (const auto known = answers.find(dim); known != answers.end()) return known->second;
  if (answers.size() == most_remembered) answers.clear();
  const bool holds = NonnegativityProof().holds(dim);
  return answers[dim] = holds;
}

}  // namespace

bool provably_at_most(Dim a, Dim b) {
  const Bounds left = a.bounds(), right = b.bounds();
  if (left.max <= right.min || a == b) return true;
  if (left.min > right.max) return false;
  // Exporters write "no limit" as the largest integer, which leaves no room to subtract.
  const auto is_huge = [](Dim dim) { return dim.addend() > unbounded / 2 || dim.addend() < -unbounded / 2; };
  try {
    return !is_huge(a) && !is_huge(b) && provably_nonnegative(b - a);
  } catch (const Error&) {
    return false;  // A step of the proof overflows.
  }
}

bool provably_different(Dim a, Dim b) {
  const Bounds left = a.bounds(), right = b.bounds();
  if (left.max < right.min || right.max < left.min) return true;
  if (a.is_constant() || b.is_constant()) return false;
  return provably_at_most(a + 1, b) || provably_at_most(b + 1, a);
}

}  // namespace kiln
