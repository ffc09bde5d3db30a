#include "kiln/ir/primitives/remote.h"

#include <algorithm>

#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/shape/index_map.h"
#include "kiln/support/state_names.h"

namespace kiln {
namespace {

int64_t bytes_of(DType dtype, int64_t elements) { return TensorType{dtype, {elements}}.bytes().constant(); }

/// The interpreter keeps a buffer of one entry as it keeps a variable, and other entries under their numbers.
std::string key_of(const RemoteEntry& entry, const Evaluation& in, int64_t within_run = 0) {
  return entry.entries == 1 ? entry.buffer
                            : fmt::format("{}#{}", entry.buffer, in.value_of(entry.index) + within_run);
}

}  // namespace

void RemoteEntry::infer(Inference& in, const Shape& shape) const {
  Shape symbols{replica_count_symbol()};
  product(shape).collect_symbols(symbols);
  if (is_run && (shape.empty() || !is_spill_buffer(buffer)))
    fail("a run of entries needs an axis, and a buffer whose name starts with '#'");
  if (entries > 1 && symbols.size() > 1 && !is_run) fail("the entries of '{}' need a fixed shape", buffer);
  if (buffer.empty() || entries < 1) fail("a remote buffer needs a name and at least one entry");
  const std::string reason = fmt::format("the index must be that of an entry of '{}'", buffer);
  in.require_at_most(0, index, reason);
  in.require_at_most(is_run ? index + shape[0] - 1 : index, entries - 1, reason);
}

TensorType RemoteLoad::infer(Inference& in) const {
  in.expect_operands(0);
  entry.infer(in, shape);
  return {dtype, shape};
}

Array RemoteLoad::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  for (int64_t i = 0; i < (entry.is_run ? result.shape()[0] : 1); ++i) {
    const auto stored = in.environment.variables.find(key_of(entry, in, i));
    if (stored == in.environment.variables.end()) continue;
    if (!entry.is_run) return stored->second;
    const auto bytes = stored->second.bytes();
    if (bytes.size() * result.shape()[0] == result.bytes().size())
      std::ranges::copy(bytes, result.writable_bytes() + i * bytes.size());
  }
  return result;
}

Types RemoteStore::infer(Inference& in) const {
  in.expect_operands(1);
  entry.infer(in, in[0].shape);
  return {};
}

std::vector<Array> RemoteStore::evaluate(const Evaluation& in) const {
  if (!entry.is_run) in.environment.variables[key_of(entry, in)] = in[0];
  for (int64_t i = 0; entry.is_run && i < in[0].shape()[0]; ++i) {
    const int64_t elements = in[0].size() / in[0].shape()[0];
    in.environment.variables[key_of(entry, in, i)] = read_strided(in[0], {{elements}, {1}, i * elements});
  }
  return {};
}

TensorType Fetch::infer(Inference& in) const {
  in.expect_operands(1);
  in.require_at_most(0, offset, "the offset must not be negative");
  in.require_at_most(offset + product(shape), in[0].elements(), "the range must lie in the operand");
  return {in[0].dtype, shape};
}

Array Fetch::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  std::ranges::copy(
      in[0].bytes().subspan(bytes_of(result.dtype(), in.value_of(offset)), result.bytes().size()),
      result.writable_bytes());
  return result;
}

TensorType FetchRows::infer(Inference& in) const {
  in.expect_operands(2);
  if (in[1].dtype != DType::i64) fail("expected i64 indices, got {}", in[1].dtype);
  if (rows < 0 || width < 0) fail("a size is negative");
  in.require_at_most(Dim(rows) * width, in[0].elements(), "the rows must lie in the operand");
  return {in[0].dtype, joined(in[1].shape, {width})};
}

Array FetchRows::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  const int64_t bytes = bytes_of(result.dtype(), width);
  std::byte* next = result.writable_bytes();
  for (const int64_t index : in[1].values<int64_t>()) {
    const int64_t row = wraps && index < 0 ? index + rows : index;
    if (row < 0 || row >= rows) fail("index {} is out of range for an axis of size {}", index, rows);
    next = std::ranges::copy(in[0].bytes().subspan(row * bytes, bytes), next).out;
  }
  return result;
}

Types RemoteCodeLoad::infer(Inference& in) const {
  in.expect_operands(0);
  if (overlay.empty()) fail("expected the name of an overlay");
  return {};
}

const RemoteEntry* remote_entry_of(const Op& op) {
  if (const auto* load = op.as<RemoteLoad>()) return &load->entry;
  return op.as<RemoteStore>() ? &op.as<RemoteStore>()->entry : nullptr;
}

bool is_transfer(const Op& op) { return remote_entry_of(op) || op.as<Fetch>(); }

bool is_on_io_tiles(const Op& op) { return is_transfer(op) && op == placed_on_io_tiles(op); }

Op placed_on_io_tiles(const Op& transfer, bool is_placed) {
  return transfer.edited([&](const Attribute& attribute) {
    if (attribute.name == "on_io_tiles") *std::get<bool*>(attribute.field) = is_placed;
  });
}

}  // namespace kiln
