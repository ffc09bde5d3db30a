#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::torch {

/// A Python expression. Sizes are sympy's `Add(Symbol('s0'), Integer(1))` and guards are
/// `L['x'].size()[0] % 2 == 0`; the parser turns operators into calls, so that both read alike.
struct Expression {
  enum class Kind : uint8_t { number, string, name, call };

  Kind kind;
  /// A number's spelling, a string's content, a name, or the function that is called.
  std::string text;
  /// Keyword arguments are dropped: they hold sympy's assumptions.
  std::vector<Expression> operands;

  bool operator==(const Expression&) const = default;
};

/// `a[b]` is the call `Item(a, b)`, `a.b` is `Item(a, 'b')`, and `a.f(b)` is `f(a, b)` unless `a` is a
/// module.
Expression parse_expression(std::string_view text);

}  // namespace kiln::torch
