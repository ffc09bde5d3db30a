#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/support/fail.h"

namespace kiln {

inline constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

/// Both ends are included; `unbounded` and `-unbounded` stand for no limit.
struct Bounds {
  int64_t min = 0;
  int64_t max = unbounded;
  bool operator==(const Bounds&) const = default;
};

enum class DimOp : uint8_t { add, multiply, floor_divide, min, max, stretch };

class Dim;
struct Atom;

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient;
  std::vector<const Atom*> factors;
};

using SymbolValues = std::map<std::string, int64_t>;

/// An integer expression over named symbols, usually just a constant. It is kept as a canonical,
/// interned polynomial, so `==` is cheap and holds for expressions that algebra shows to be equal.
/// `a != b` means only that they are not known to be equal.
class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T value) : constant_(static_cast<int64_t>(value)) {}
  static Dim symbol(const std::string& name, Bounds bounds = {});

  bool is_constant() const { return terms_ == nullptr; }
  /// The value of a constant; an error for anything else.
  int64_t constant() const;
  /// The name of a lone symbol.
  std::optional<std::string> symbol_name() const;
  Bounds bounds() const;

  /// Adds the symbols that it mentions to `found`, each once, in order of appearance.
  void collect_symbols(std::vector<Dim>& found) const;
  Dim substitute(const std::map<std::string, Dim>& replacements) const;
  int64_t evaluate(const SymbolValues& values) const;

  /// Rebuilds the expression in another algebra, from `constant(int64_t)`, `symbol(Dim)` and
  /// `combine(DimOp, T, T)`.
  template <class T, class Constant, class Symbol, class Combine>
  T fold(const Constant& constant, const Symbol& symbol, const Combine& combine) const;

  bool operator==(const Dim&) const = default;
  size_t hash() const;

 private:
  friend struct Polynomial;
  int64_t constant_ = 0;
  const std::vector<Term>* terms_ = nullptr;
};

/// What a polynomial cannot express: a symbol, or `op` applied to two expressions.
struct Atom {
  std::string text;  // orders atoms, the same way in every process
  Bounds bounds;
  std::optional<std::string> symbol;
  DimOp op{};
  Dim left, right;
  Dim self;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }
/// Rounds down. Division by zero gives zero.
Dim floor_div(Dim a, Dim b);
/// For a positive `b`.
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// `a == 1 ? b : a`: the size of an axis of size `a` once it is broadcast against one of size `b`.
Dim stretch(Dim a, Dim b);
Dim apply(DimOp op, Dim a, Dim b);

/// Whether `a <= b` for all values of the symbols. False may mean "not known".
bool provably_at_most(Dim a, Dim b);
bool provably_different(Dim a, Dim b);

/// Infix, with `floordiv`, `min`, `max` and `stretch` as calls; a symbol that is no identifier is quoted.
std::string to_string(Dim dim);

template <class T, class Constant, class Symbol, class Combine>
T Dim::fold(const Constant& constant, const Symbol& symbol, const Combine& combine) const {
  if (is_constant()) return constant(constant_);
  const auto accumulate = [&](std::optional<T>& total, DimOp op, T next) {
    total = total ? combine(op, *total, next) : next;
  };
  std::optional<T> sum;
  for (const Term& term : *terms_) {
    std::optional<T> product;
    for (const Atom* atom : term.factors) {
      if (atom->symbol) {
        accumulate(product, DimOp::multiply, symbol(atom->self));
        continue;
      }
      T left = atom->left.fold<T>(constant, symbol, combine);
      T right = atom->right.fold<T>(constant, symbol, combine);
      accumulate(product, DimOp::multiply, combine(atom->op, left, right));
    }
    if (term.coefficient != 1) accumulate(product, DimOp::multiply, constant(term.coefficient));
    accumulate(sum, DimOp::add, *product);
  }
  if (constant_ != 0) accumulate(sum, DimOp::add, constant(constant_));
  return *sum;
}

}  // namespace kiln

template <>
struct fmt::formatter<kiln::Dim> : kiln::FormatByToString {};

template <>
struct std::hash<kiln::Dim> {
  size_t operator()(kiln::Dim dim) const { return dim.hash(); }
};
