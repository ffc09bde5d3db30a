#include "kiln/exec_format/expressions.h"

#include <algorithm>
#include <limits>

#include "kiln/support/concat.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::exec_format {
namespace {

std::optional<int64_t> floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1 && a == std::numeric_limits<int64_t>::min()) return std::nullopt;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/// Nothing on overflow.
std::optional<int64_t> value_of(const fb::Expression& expression, std::span<const int64_t> symbols,
                                std::span<const int64_t> earlier) {
  const int64_t a = expression.a(), b = expression.b();
  int64_t result = 0;
  switch (expression.op()) {
    case fb::Operator::Constant: return a;
    case fb::Operator::Symbol: return a < std::ssize(symbols) ? symbols[a] : 0;
    case fb::Operator::Add:
      if (__builtin_add_overflow(earlier[a], earlier[b], &result)) return std::nullopt;
      return result;
    case fb::Operator::Multiply:
      if (__builtin_mul_overflow(earlier[a], earlier[b], &result)) return std::nullopt;
      return result;
    case fb::Operator::FloorDivide: return floor_divide(earlier[a], earlier[b]);
    case fb::Operator::Min: return std::min(earlier[a], earlier[b]);
    case fb::Operator::Max: return std::max(earlier[a], earlier[b]);
    case fb::Operator::Stretch: return earlier[a] == 1 ? earlier[b] : earlier[a];
  }
  return std::nullopt;
}

}  // namespace

bool try_to_evaluate(const fb::Entry& entry, std::span<const int64_t> symbols, std::span<int64_t> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::optional<int64_t> value = value_of(*entry.expressions()->Get(i), symbols, values);
    if (!value) return false;
    values[i] = *value;
  }
  return true;
}

void evaluate(const fb::Entry& entry, std::span<const int64_t> symbols, std::span<int64_t> values) {
  if (!try_to_evaluate(entry, symbols, values))
    refuse({"a size overflows 64 bits when the free dimensions are ", comma_separated(symbols)});
}

std::vector<int64_t> evaluate(const fb::Entry& entry, std::span<const int64_t> symbols) {
  std::vector<int64_t> values(entry.expressions()->size());
  evaluate(entry, symbols, values);
  return values;
}

void reevaluate(const fb::Entry& entry, std::span<const uint32_t> expressions,
                std::span<const int64_t> symbols, std::span<int64_t> values) {
  for (const uint32_t index : expressions) {
    const std::optional<int64_t> value = value_of(*entry.expressions()->Get(index), symbols, values);
    if (!value) refuse({"a size that depends on data overflows 64 bits"});
    values[index] = *value;
  }
}

std::vector<int64_t> last_symbols(const fb::Entry& entry) {
  std::vector<int64_t> last;
  for (const fb::Expression* expression : *entry.expressions()) {
    if (expression->op() == fb::Operator::Constant)
      last.push_back(-1);
    else if (expression->op() == fb::Operator::Symbol)
      last.push_back(expression->a());
    else
      last.push_back(std::max(last[expression->a()], last[expression->b()]));
  }
  return last;
}

std::optional<int64_t> as_constant(const fb::Entry& entry, uint32_t expression) {
  const fb::Expression& found = *entry.expressions()->Get(expression);
  if (found.op() != fb::Operator::Constant) return std::nullopt;
  return found.a();
}

std::optional<InputAxis> defining_axis(const fb::Entry& entry, uint32_t symbol) {
  for (uint32_t input = 0; input < entry.inputs()->size(); ++input) {
    const auto& shape = *entry.inputs()->Get(input)->shape();
    for (uint32_t axis = 0; axis < shape.size(); ++axis) {
      const fb::Expression& expression = *entry.expressions()->Get(shape[axis]);
      if (expression.op() == fb::Operator::Symbol && expression.a() == symbol) return InputAxis{input, axis};
    }
  }
  return std::nullopt;
}

std::optional<int64_t> stored_bytes(const fb::Executable& executable, const fb::Variable& variable) {
  const auto dtype = static_cast<DType>(variable.type());
  const auto bytes =
      tensor_bytes(dtype, std::vector<int64_t>(variable.shape()->begin(), variable.shape()->end()));
  if (!bytes || !variable.is_partitioned()) return bytes;
  const int64_t elements = *bytes / size_of(dtype), replicas = executable.replicas();
  return (elements / replicas + (elements % replicas > 0 ? 1 : 0)) * size_of(dtype);
}

}  // namespace kiln::exec_format
