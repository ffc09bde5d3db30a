// Going through expressions, at a cost of one step for each distinct atom and without recursion.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "kiln/ir/shape/dim.h"

namespace kiln {

/// Visits the atoms of `dim` that are not done, each after those within it. A visit must make its atom done.
void for_each_atom(Dim dim, const std::function<bool(const Atom*)>& is_done,
                   const std::function<void(const Atom*)>& visit);

/// The symbols of any number of expressions, in order of appearance.
class SymbolSet {
 public:
  void add(Dim dim);
  void add(const std::vector<Dim>& dims);
  const std::vector<Dim>& symbols() const { return symbols_; }

 private:
  std::unordered_set<const Atom*> seen_;
  std::vector<Dim> symbols_;
};

/// Rebuilds expressions in another algebra, and remembers the parts that it has met.
template <class T>
class DimFold {
 public:
  struct Algebra {
    std::function<T(int64_t)> constant;
    std::function<T(Dim)> symbol;
    std::function<T(DimOp, const T&, const T&)> combine;
  };

  explicit DimFold(Algebra algebra) : algebra_(std::move(algebra)) {}

  T operator()(Dim dim) {
    for_each_atom(
        dim, [&](const Atom* atom) { return atoms_.contains(atom); },
        [&](const Atom* atom) {
          atoms_.emplace(atom, atom->symbol ? algebra_.symbol(atom->self) : apply(*atom));
        });
    return sum(dim);
  }

  /// Gives a lone atom its value, so that what is within it needs none.
  void assume(Dim atom, T value) { atoms_.emplace(atom.terms().front().factors.front(), std::move(value)); }
  /// For when a symbol gets another meaning.
  void forget() { atoms_.clear(); }

 private:
  T apply(const Atom& atom) const {
    const T left = sum(atom.left);
    return algebra_.combine(atom.op, left, sum(atom.right));
  }

  T sum(Dim dim) const {
    std::optional<T> total;
    for (const Term& term : dim.terms()) {
      std::optional<T> product;
      for (const Atom* atom : term.factors) accumulate(product, DimOp::multiply, atoms_.at(atom));
      if (term.coefficient != 1) accumulate(product, DimOp::multiply, algebra_.constant(term.coefficient));
      accumulate(total, DimOp::add, *product);
    }
    if (!total || dim.addend() != 0) accumulate(total, DimOp::add, algebra_.constant(dim.addend()));
    return *total;
  }

  void accumulate(std::optional<T>& total, DimOp op, const T& next) const {
    total = total ? algebra_.combine(op, *total, next) : next;
  }

  Algebra algebra_;
  std::unordered_map<const Atom*, T> atoms_;
};

/// Replaces symbols by name. It refers to `replacements`.
DimFold<Dim> substitution(const std::map<std::string, Dim>& replacements);
/// Computes values from those of the symbols.
DimFold<int64_t> evaluation(std::function<int64_t(Dim symbol)> value_of);

}  // namespace kiln
