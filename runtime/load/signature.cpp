#include "kiln/runtime/load/signature.h"

#include <algorithm>

#include "kiln/exec_format/fields.h"
#include "kiln/support/concat.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::loader {

std::string type_text(kiln_dtype dtype, std::span<const int64_t> shape) {
  return concat({kiln_dtype_name(dtype), "[", comma_separated(shape), "]"});
}

std::string type_text(const kiln_tensor_info& info) {
  return concat(
      {kiln_dtype_name(info.dtype), "[", comma_separated(std::span(info.shape_text, info.rank)), "]"});
}

size_t byte_count(const kiln_tensor& tensor) {
  const std::optional<int64_t> bytes =
      tensor_bytes(static_cast<DType>(tensor.dtype), {tensor.shape, tensor.rank});
  if (!bytes) refuse({type_text(tensor.dtype, {tensor.shape, tensor.rank}), " is an impossible type"});
  return *bytes;
}

TensorInfo::TensorInfo(const fb::Entry& entry, const fb::TensorSpec& spec) : kiln_tensor_info{} {
  for (const uint32_t size : *spec.shape())
    sizes_.push_back(exec_format::as_constant(entry, size).value_or(free_size));
  for (const flatbuffers::String* text : *spec.shape_text()) texts_.push_back(text->str());
  publish(spec.name()->c_str(), spec.type());
}

TensorInfo::TensorInfo(const fb::Variable& variable)
    : kiln_tensor_info{}, sizes_(variable.shape()->begin(), variable.shape()->end()) {
  for (const int64_t size : sizes_) texts_.push_back(concat({size}));
  publish(variable.name()->c_str(), variable.type());
}

void TensorInfo::publish(const char* tensor_name, fb::ElementType type) {
  for (const std::string& text : texts_) text_pointers_.push_back(text.c_str());
  name = tensor_name;
  dtype = static_cast<kiln_dtype>(type);
  rank = sizes_.size();
  shape = sizes_.data();
  shape_text = text_pointers_.data();
}

void TensorInfo::check(const char* role, const kiln_tensor& tensor) const {
  if (tensor.rank > 0 && !tensor.shape) refuse({role, " '", name, "': its shape is NULL"});
  const std::span given(tensor.shape, tensor.rank);
  const auto allows = [](int64_t expected, int64_t size) {
    return size >= 0 && (expected == free_size || expected == size);
  };
  if (tensor.dtype != dtype || !std::ranges::equal(sizes_, given, allows))
    refuse({role, " '", name, "': expected ", type_text(*this), ", got ", type_text(tensor.dtype, given)});
  if (reinterpret_cast<uintptr_t>(tensor.data) % alignment_of(element_type()) != 0)
    refuse({role, " '", name, "': its data is not aligned to ", alignment_of(element_type()), " bytes"});
}

void check_index(const char* role, size_t index, size_t count) {
  if (index >= count) refuse({"there is no ", role, " at index ", index, "; the count is ", count});
}

void refuse_name(const char* role, std::string_view name, std::span<const char* const> known) {
  if (known.empty()) refuse({"no ", role, " is named '", name, "'; there are none"});
  refuse({"no ", role, " is named '", name, "'; expected ", known.size() > 1 ? "one of " : "",
          comma_separated(known, [](const char* other) { return concat({"'", other, "'"}); })});
}

void refuse_frozen_input(std::string_view name, bool has_default_value) {
  refuse({"input '", name, "' was frozen when the model was compiled; to give it a value, compile ",
          has_default_value ? "with --keep-input " : "without --const ", name});
}

}  // namespace kiln::loader

kiln_entry::kiln_entry(const kiln::fb::Entry& entry)
    : description(entry), name(entry.name()->c_str()), route(entry) {
  using kiln::exec_format::or_empty;
  for (const auto* spec : or_empty(entry.streamed_inputs())) streamed_inputs.emplace_back(entry, *spec);
  for (const auto* spec : or_empty(entry.streamed_outputs())) streamed_outputs.emplace_back(entry, *spec);
  if (entry.pipeline())
    for (const auto& stage : route.stages) stages.emplace_back(stage.entry);
  for (const auto* spec : *entry.inputs()) inputs.emplace_back(entry, *spec);
  for (const auto* spec : *entry.outputs()) outputs.emplace_back(entry, *spec);
  for (const auto* symbol : *entry.symbols())
    symbols.push_back({{symbol->name()->c_str(), symbol->min(), symbol->max()},
                       *kiln::exec_format::defining_axis(entry, symbols.size())});
}

size_t kiln_entry::find_input(std::string_view input) const {
  for (const auto* frozen : kiln::exec_format::or_empty(description.frozen_inputs()))
    if (frozen->name()->c_str() == input)
      kiln::loader::refuse_frozen_input(input, frozen->fingerprint() == 0);
  return kiln::loader::find_by_name("input", inputs, input);
}
