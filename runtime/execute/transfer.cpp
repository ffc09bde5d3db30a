#include "kiln/runtime/execute/transfer.h"

#include "kiln/runtime/execute/indices.h"

namespace kiln::loader {

void Transfer::start(const Frame* frame, IoWorkers& workers) {
  // Only a file that lacks a Wait can find it still running.
  if (description_.on_io_worker()) workers.wait(*this);
  const size_t size = memory_.size(description_.bytes());
  bytes_ = {memory_.locate(*description_.memory(), size, frame), size};
  remote_ = memory_.locate_remote(*description_.remote(), frame);
  description_.on_io_worker() ? workers.submit(*this) : run();
}

void Transfer::run() const {
  description_.is_store() ? memory_.write(remote_, bytes_) : memory_.read(remote_, bytes_);
}

void transfer_rows(const fb::TransferRows& step, const Memory& memory, const Frame* frame) {
  const size_t count = memory.size(step.count()), row_bytes = memory.size(step.row_bytes());
  const int64_t rows = memory.value(step.rows());
  const RemotePlace table = memory.locate_remote(*step.remote(), frame);
  const std::byte* indices = memory.locate_array(*step.indices(), count, sizeof(int64_t), frame);
  std::byte* into = memory.locate_array(*step.memory(), count, row_bytes, frame);
  for (size_t i = 0; i < count; ++i) {
    const int64_t row = read_index(indices + i * sizeof(int64_t), rows, step.wraps(), step.source());
    memory.read({table.space, table.index, table.offset + row * row_bytes},
                {into + i * row_bytes, row_bytes});
  }
}

}  // namespace kiln::loader
