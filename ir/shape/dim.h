#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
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
///
/// Expressions share their parts. Working on one costs as much as it has distinct parts, however long it
/// would be written out.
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

  /// It is the sum of these.
  std::span<const Term> terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }
  int64_t addend() const { return constant_; }

  /// Adds the symbols that it mentions to `found`, each once, in order of appearance.
  void collect_symbols(std::vector<Dim>& found) const;
  Dim substitute(const std::map<std::string, Dim>& replacements) const;
  int64_t evaluate(const SymbolValues& values) const;

  bool operator==(const Dim&) const = default;
  size_t hash() const;

 private:
  friend struct Polynomial;
  int64_t constant_ = 0;
  const std::vector<Term>* terms_ = nullptr;
};

/// What a polynomial cannot express: a symbol, or `op` applied to two expressions. That is a sum or a product
/// only where multiplying out would give too many terms.
struct Atom {
  std::optional<std::string> symbol;
  DimOp op{};
  Dim left, right;
  Bounds bounds;
  Dim self;
  int64_t leaves = 1;  // the symbols and numbers in its text, counted up to a million

  // These order atoms, the same way in every process.
  int64_t depth = 0;
  std::string_view first_name;
  uint64_t fingerprint = 0;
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
/// Whether `unit` divides `size` for all values of the symbols. False may mean "not known".
inline bool is_multiple(Dim size, Dim unit) { return floor_div(size, unit) * unit == size; }

/// An arbitrary order that is the same in every process. Constants come first.
bool precedes(Dim a, Dim b);

/// Infix, with `floordiv`, `min`, `max` and `stretch` as calls; a symbol that is no identifier is quoted.
/// A long call has "..." for its arguments.
std::string to_string(Dim dim);
/// In the model's own names, or "?" if it is too long for anyone to read.
std::string brief(Dim dim);

}  // namespace kiln

template <>
struct fmt::formatter<kiln::Dim> : kiln::FormatByToString {};

template <>
struct std::hash<kiln::Dim> {
  size_t operator()(kiln::Dim dim) const { return dim.hash(); }
};
