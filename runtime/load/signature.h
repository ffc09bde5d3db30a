// A file's names, types and shapes, in the form that the C API hands out.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/route.h"
#include "kiln/runtime.h"

namespace kiln::loader {

inline constexpr int64_t free_size = -1;

/// Such as "f32[2, 3]".
std::string type_text(kiln_dtype dtype, std::span<const int64_t> shape);

/// Such as "f32[batch, 3]".
std::string type_text(const kiln_tensor_info& info);

/// Throws if the shape is impossible.
size_t byte_count(const kiln_tensor& tensor);

/// An input, an output or a variable.
class TensorInfo : public kiln_tensor_info {
 public:
  TensorInfo(const fb::Entry& entry, const fb::TensorSpec& spec);
  explicit TensorInfo(const fb::Variable& variable);
  TensorInfo(TensorInfo&&) = default;  // A copy would point into the original.

  DType element_type() const { return static_cast<DType>(dtype); }
  std::span<const int64_t> sizes() const { return sizes_; }

  /// Throws unless `tensor` has this element type, this rank and these fixed sizes, and is aligned.
  void check(const char* role, const kiln_tensor& tensor) const;

 private:
  void publish(const char* tensor_name, fb::ElementType type);

  std::vector<int64_t> sizes_;
  std::vector<std::string> texts_;
  std::vector<const char*> text_pointers_;
};

struct SymbolInfo : kiln_dim_info {
  exec_format::InputAxis source;
};

/// Throws unless `index < count`. `role` is a word such as "input".
void check_index(const char* role, size_t index, size_t count);

[[noreturn]] void refuse_name(const char* role, std::string_view name, std::span<const char* const> known);

/// The position of the item with this name.
template <class Item>
size_t find_by_name(const char* role, const std::vector<Item>& items, std::string_view name) {
  for (size_t i = 0; i < items.size(); ++i)
    if (items[i].name == name) return i;
  std::vector<const char*> known(items.size());
  for (size_t i = 0; i < items.size(); ++i) known[i] = items[i].name;
  refuse_name(role, name, known);
}

/// Why an input that was frozen takes no value.
[[noreturn]] void refuse_frozen_input(std::string_view name, bool has_default_value);

}  // namespace kiln::loader

struct kiln_entry {
  explicit kiln_entry(const kiln::fb::Entry& entry);

  const kiln::fb::Entry& description;
  const char* name;
  std::vector<kiln::loader::TensorInfo> inputs;
  std::vector<kiln::loader::TensorInfo> outputs;
  std::vector<kiln::loader::TensorInfo> streamed_inputs;
  std::vector<kiln::loader::TensorInfo> streamed_outputs;
  std::vector<kiln::loader::SymbolInfo> symbols;
  kiln::exec_format::Route route;
  std::vector<kiln_entry> stages;  ///< If it has a pipeline.

  /// Throws an Error that tells a frozen input from an unknown one.
  size_t find_input(std::string_view input) const;
  const kiln_entry& stage(int index) const { return stages.empty() ? *this : stages[index]; }
  bool has_feeds() const { return !streamed_inputs.empty() || !streamed_outputs.empty(); }
};

namespace kiln::loader {
using Signature = kiln_entry;
}
