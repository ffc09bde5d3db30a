#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "kiln/runtime/load/signature.h"
#include "kiln/support/concat.h"
#include "kiln/support/embedding_requests.h"

namespace kiln::loader {
namespace {

std::shared_mutex tables_mutex;

/// The indices, once they and the tensor of their rows are known to fit the table.
template <class Rows>
std::span<const int64_t> checked_indices(const kiln_mutable_tensor& table, const kiln_tensor& indices,
                                         const Rows& rows) {
  if (table.rank != 2 || indices.dtype != KILN_I64 || rows.dtype != table.dtype ||
      rows.rank != indices.rank + 1 || rows.shape[indices.rank] != table.shape[1] ||
      !std::equal(indices.shape, indices.shape + indices.rank, rows.shape))
    refuse({"the table is ", type_text(table.dtype, {table.shape, table.rank}), ", but its rows here are ",
            type_text(rows.dtype, {rows.shape, rows.rank})});
  const std::span all(static_cast<const int64_t*>(indices.data), byte_count(indices) / sizeof(int64_t));
  for (const int64_t index : all)
    if (index < 0 || index >= table.shape[0])
      refuse({"index ", index, " is out of range for a table of ", table.shape[0], " rows"});
  return all;
}

void look_up(const kiln_mutable_tensor& table, const kiln_tensor& indices, const kiln_mutable_tensor& rows) {
  auto* next = static_cast<std::byte*>(rows.data);
  const std::shared_lock lock(tables_mutex);
  for (const int64_t index : checked_indices(table, indices, rows)) {
    const size_t bytes = table.shape[1] * kiln_dtype_size(table.dtype);
    next = std::copy_n(static_cast<const std::byte*>(table.data) + index * bytes, bytes, next);
  }
}

void update(const kiln_mutable_tensor& table, const kiln_tensor& indices, const kiln_tensor& values) {
  if (table.dtype != KILN_F32) refuse({"only a table of f32 can be updated"});
  const auto* next = static_cast<const float*>(values.data);
  const std::scoped_lock lock(tables_mutex);
  for (const int64_t index : checked_indices(table, indices, values))
    for (float& element : std::span(static_cast<float*>(table.data) + index * table.shape[1], table.shape[1]))
      element += *next++;
}

void serve(const kiln_custom_call& call, const kiln_embedding& embedding) {
  if (call.text == embedding_lookup && call.input_count == call.output_count) {
    for (size_t i = 0; i < call.input_count; ++i) look_up(embedding.table, call.inputs[i], call.outputs[i]);
  } else if (call.text == embedding_update && call.input_count == 2) {
    update(embedding.table, call.inputs[0], call.inputs[1]);
  } else if (call.text != embedding_notify) {
    refuse({"it is registered as a host embedding, but is used as another kind of op"});
  } else if (embedding.notify) {
    embedding.notify(embedding.user_data);
  }
}

}  // namespace
}  // namespace kiln::loader

const char* kiln_serve_embedding(const kiln_custom_call* call, void* embedding) try {
  kiln::loader::serve(*call, *static_cast<const kiln_embedding*>(embedding));
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string problem;
  return (problem = error.what()).c_str();
}
