#include "kiln/capture/ops/memory.h"

#include "kiln/capture/ops/collectives.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/support/state_names.h"

namespace kiln::ops {
namespace {

RemoteEntry entry_of(const std::string& buffer, int64_t entries, Dim index) {
  if (is_spill_buffer(buffer)) fail("the name '{}' is kept for the compiler's own remote buffers", buffer);
  return {buffer, entries, index};
}

}  // namespace

Tensor checkpoint(const Operand& x) { return emit(Checkpoint{}, {x}); }

Tensor remote_load(const std::string& buffer, DType dtype, const Shape& shape, Dim index, int64_t entries,
                   bool partitioned, CallSite) {
  if (partitioned)
    return replica_unshard(
        remote_load(buffer, dtype, {ceil_div(product(shape), replica_count())}, index, entries), shape);
  return emit(RemoteLoad{entry_of(buffer, entries, index), dtype, shape});
}

void remote_store(const std::string& buffer, const Operand& x, Dim index, int64_t entries, bool partitioned) {
  emit_all(RemoteStore{entry_of(buffer, entries, index)},
           {partitioned ? replica_sharded_slice(x) : Tensor(x)});
}

Tensor io_tile_copy(const Operand& x) { return emit(IoTileCopy{}, {x}); }

void remote_code_load(const std::string& overlay, CallSite) { emit_all(RemoteCodeLoad{overlay}, {}); }

}  // namespace kiln::ops
