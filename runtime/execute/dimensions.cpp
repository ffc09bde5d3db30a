#include "kiln/runtime/execute/dimensions.h"

#include <algorithm>
#include <numeric>

#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/size_advice.h"
#include "kiln/support/concat.h"
#include "kiln/support/dimension_names.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::loader {

using exec_format::or_empty;
using exec_format::text_of;

Dimensions::Dimensions(const Signature& signature)
    : signature_(signature),
      symbols_(signature.symbols.size() + or_empty(signature.description.late_symbols()).size()),
      values_(signature.description.expressions()->size()),
      last_symbols_(exec_format::last_symbols(signature.description)),
      dependents_(symbols_.size()) {
  for (uint32_t i = 0; i < values_.size(); ++i)
    if (is_late(i)) dependents_[last_symbols_[i]].push_back(i);
  for (const TensorInfo& input : signature.inputs) inputs_.push_back({std::vector<int64_t>(input.rank)});
  for (const fb::TensorSpec* spec : *signature.description.outputs()) {
    Extent& output = outputs_.emplace_back(Extent{std::vector<int64_t>(spec->shape()->size())});
    for (const uint32_t size : *spec->shape()) output.is_late = output.is_late || is_late(size);
  }
}

bool Dimensions::set_input_shape(size_t input, std::span<const int64_t> shape) {
  if (std::ranges::equal(shape, inputs_[input].shape)) return false;
  std::ranges::copy(shape, inputs_[input].shape.begin());
  is_solved_ = false;
  return true;
}

void Dimensions::solve() {
  if (is_solved_) return;
  bind_symbols();
  exec_format::evaluate(signature_.description, std::span(symbols_).first(signature_.symbols.size()),
                        values_);
  check_inputs();
  for (const fb::Check* check : or_empty(signature_.description.checks()))
    if (!exec_format::holds(*check, values_)) refuse_sizes(*check, advice_on(*check));
  for (size_t i = 0; i < inputs_.size(); ++i) measure(signature_.inputs[i], inputs_[i]);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const auto& sizes = *signature_.description.outputs()->Get(i)->shape();
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      outputs_[i].shape[axis] = is_late(sizes[axis]) ? free_size : values_[sizes[axis]];
    if (!outputs_[i].is_late) measure(signature_.outputs[i], outputs_[i]);
  }
  is_solved_ = true;
}

void Dimensions::set(uint32_t symbol, int64_t value) {
  symbols_[symbol] = value;
  follow(symbol);
}

void Dimensions::set(const fb::SetSymbols& step) {
  uint32_t end = step.first();
  for (const uint32_t value : *step.values()) symbols_[end++] = values_[value];
  for (uint32_t symbol = step.first(); symbol < end; ++symbol) follow(symbol);
}

void Dimensions::follow(uint32_t symbol) {
  exec_format::reevaluate(signature_.description, dependents_[symbol], symbols_, values_);
}

void Dimensions::bind_symbols() {
  for (size_t i = 0; i < signature_.symbols.size(); ++i) {
    const SymbolInfo& symbol = signature_.symbols[i];
    const std::vector<int64_t>& shape = inputs_[symbol.source.input].shape;
    symbols_[i] = shape[symbol.source.axis];
    if (symbol.min <= symbols_[i] && symbols_[i] <= symbol.max) continue;

    const TensorInfo& input = signature_.inputs[symbol.source.input];
    const bool too_small = symbols_[i] < symbol.min;
    refuse({"input '", input.name, "': expected ", type_text(input), " with ", symbol.name,
            too_small ? " at least " : " at most ", too_small ? symbol.min : symbol.max, ", got ",
            type_text(input.dtype, shape)});
  }
}

void Dimensions::check_inputs() const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorInfo& input = signature_.inputs[i];
    const auto& sizes = *signature_.description.inputs()->Get(i)->shape();
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      if (inputs_[i].shape[axis] != values_[sizes[axis]])
        refuse({"input '", input.name, "': expected ", type_text(input), symbols_text(), ", got ",
                type_text(input.dtype, inputs_[i].shape)});
  }
}

void Dimensions::require(const fb::Check& check) const {
  if (!exec_format::holds(check, values_)) refuse_sizes(check, {});
}

std::string Dimensions::advice_on(const fb::Check& failed) const {
  if (exec_format::is_readable(failed)) return {};
  const auto advice = exec_format::advise(signature_.description, failed,
                                          std::span(symbols_).first(signature_.symbols.size()));
  if (!advice) return {};
  const SymbolInfo& symbol = signature_.symbols[advice->symbol];
  return concat({declared_name(symbol.name), " ", advice->rule, ", got ", symbols_[advice->symbol],
                 " on axis ", symbol.source.axis, " of input '", signature_.inputs[symbol.source.input].name,
                 "'"});
}

void Dimensions::refuse_sizes(const fb::Check& check, const std::string& advice) const {
  const std::string_view source = text_of(check.source()), reason = text_of(check.reason());
  const std::string_view colon = source.empty() ? "" : ": ";
  if (!advice.empty()) refuse({advice, " (", source, colon, reason, ")"});
  const int64_t left = values_[check.left()], right = values_[check.right()];
  const std::string sizes = symbols_text(exec_format::symbols_in(signature_.description, check));
  const bool is_readable = exec_format::is_readable(check);
  // A condition is checked as 1 <= its value, and those two numbers would say nothing.
  if (!is_readable && (!sizes.empty() || (left == 1 && right == 0)))
    refuse({source, colon, reason, sizes.empty() ? "" : ", which fails", sizes});
  refuse({source, colon, reason, is_readable ? ": expected " : "", is_readable ? text_of(check.text()) : "",
          ", got ", left, " and ", right, sizes});
}

void Dimensions::measure(const TensorInfo& info, Extent& extent) const {
  const std::optional<int64_t> bytes = tensor_bytes(info.element_type(), extent.shape);
  if (!bytes)
    refuse({"'", info.name, "' would have the impossible type ", type_text(info.dtype, extent.shape),
            symbols_text()});
  extent.bytes = *bytes;
}

std::string Dimensions::symbols_text(std::span<const uint32_t> symbols) const {
  std::string text;
  for (const uint32_t i : symbols)
    text += concat({text.empty() ? " with " : ", ", signature_.symbols[i].name, " = ", symbols_[i]});
  return text;
}

std::string Dimensions::symbols_text() const {
  std::vector<uint32_t> all(signature_.symbols.size());
  std::iota(all.begin(), all.end(), 0);
  return symbols_text(all);
}

}  // namespace kiln::loader
