#include "kiln/runtime/state/checkpoint.h"

#include <algorithm>

#include "kiln/os/mapped_file.h"
#include "kiln/os/output_file.h"
#include "kiln/runtime/state/safetensors.h"
#include "kiln/support/concat.h"
#include "kiln/support/error.h"

namespace kiln::loader {
namespace {

/// Elements of a type that the format lacks are stored as bytes, and a row of blocks is a row of bytes.
StoredTensor described(const TensorInfo& info) {
  const DType dtype = info.element_type();
  StoredTensor tensor{info.name,
                      safetensors_name(dtype),
                      {info.sizes().begin(), info.sizes().end()},
                      0,
                      byte_count({info.dtype, info.rank, info.shape})};
  if (!tensor.dtype.empty()) return tensor;
  tensor.dtype = "U8";
  tensor.stands_for = to_string(dtype);
  if (is_block(dtype) && info.rank == 0) tensor.shape.push_back(1);
  if (is_block(dtype)) tensor.shape.back() *= size_of(dtype);
  return tensor;
}

/// Other programs may drop the metadata, and Kiln 0.1.0 wrote its own names for all types.
bool has_type_of(const StoredTensor& tensor, const StoredTensor& expected, DType dtype) {
  return tensor.shape == expected.shape &&
         (tensor.dtype == expected.dtype || tensor.dtype == capital_name(dtype)) &&
         (tensor.stands_for.empty() || tensor.stands_for == expected.stands_for);
}

std::string type_text(const StoredTensor& tensor) {
  return concat({tensor.dtype, "[", comma_separated(tensor.shape), "]",
                 tensor.stands_for.empty() ? "" : " of ", tensor.stands_for});
}

/// The bytes of each variable.
std::vector<std::span<const std::byte>> match(const std::vector<TensorInfo>& variables,
                                              std::span<const std::byte> file) {
  std::vector<std::span<const std::byte>> found(variables.size());
  for (const StoredTensor& tensor : read_safetensors(file)) {
    const auto variable = std::ranges::find(variables, tensor.name, &TensorInfo::name);
    if (variable == variables.end()) refuse({"tensor '", tensor.name, "' is not a variable of this model"});
    const StoredTensor expected = described(*variable);
    if (!has_type_of(tensor, expected, variable->element_type()))
      refuse({"tensor '", tensor.name, "' is ", type_text(tensor), ", but this model's is ",
              type_text(expected)});
    std::span<const std::byte>& bytes = found[variable - variables.begin()];
    if (bytes.data() || tensor.bytes != expected.bytes) refuse({"tensor '", tensor.name, "' is damaged"});
    bytes = file.subspan(tensor.offset, tensor.bytes);
  }
  for (size_t i = 0; i < found.size(); ++i)
    if (!found[i].data()) refuse({"it has no tensor '", variables[i].name, "'"});
  return found;
}

}  // namespace

void save_variables(Context& context, const std::string& path) {
  // With the widest elements first, every tensor is aligned.
  std::vector<StoredTensor> tensors;
  std::vector<size_t> indices;
  for (int64_t width = sizeof(double); width > 0; width /= 2)
    for (size_t i = 0; i < context.variables().size(); ++i)
      if (alignment_of(context.variables()[i].element_type()) == width) {
        tensors.push_back(described(context.variables()[i]));
        indices.push_back(i);
      }
  const std::string header = lay_out_safetensors(tensors);

  std::optional<OutputFile> file;
  if (context.rank() == 0) file.emplace(path).write_at(0, std::as_bytes(std::span(header)));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto* data = static_cast<const std::byte*>(context.get_variable(indices[i]).data);
    if (file) file->write_at(tensors[i].offset, {data, tensors[i].bytes});
    context.forget_variable_copies();
  }
  if (!file) return;
  file->flush_to_disk();
  file->commit();
}

void load_variables(Context& context, const std::string& path) {
  const MappedFile file(path);
  std::vector<std::span<const std::byte>> found;
  try {
    found = match(context.variables(), file.bytes());
  } catch (const Error& error) {
    refuse({"cannot load ", path, ": ", error.what()});
  }
  for (size_t i = 0; i < found.size(); ++i) context.overwrite_variable(i, found[i]);
}

}  // namespace kiln::loader
