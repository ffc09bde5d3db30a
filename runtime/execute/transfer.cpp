#include "kiln/runtime/execute/transfer.h"

#include "kiln/runtime/execute/indices.h"

namespace kiln::loader {

void Transfer::start(const Frame* frame, IoWorkers& workers) {
  // Only a file that lacks a Wait can find it still running.
  if (description_.on_io_worker()) workers.wait(*this);
  const size_t size = memory_.size(description_.bytes());
  const fb::Address& address = *description_.memory();
  bytes_ = {
      description_.is_store() ? memory_.fetch(address, size, frame) : memory_.locate(address, size, frame),
      size};
  remote_ = memory_.locate_remote(*description_.remote(), frame);
  if (memory_.queue() && !description_.is_store()) destination_ = memory_.on_gpu(address, size, frame);
  if (description_.on_io_worker()) return workers.submit(*this);
  run();
  pass_on();
}

void Transfer::finish(IoWorkers& workers) {
  workers.wait(*this);
  pass_on();
}

/// The device then works on the kernels before, and on this upload beside them, while the host reads on.
void Transfer::pass_on() const {
  if (!destination_.memory) return;
  memory_.queue()->upload(bytes_, destination_);
  memory_.queue()->submit();
}

void Transfer::run() const {
  description_.is_store() ? memory_.write(remote_, bytes_) : memory_.read(remote_, bytes_);
}

void transfer_rows(const fb::TransferRows& step, const Memory& memory, const Frame* frame) {
  const size_t count = memory.size(step.count()), row_bytes = memory.size(step.row_bytes());
  const int64_t rows = memory.value(step.rows());
  const RemotePlace table = memory.locate_remote(*step.remote(), frame);
  const std::byte* indices = memory.fetch(*step.indices(), array_bytes(count, sizeof(int64_t)), frame);
  std::byte* into = memory.locate(*step.memory(), array_bytes(count, row_bytes), frame);
  for (size_t i = 0; i < count; ++i) {
    const int64_t row = read_index(indices + i * sizeof(int64_t), rows, step.wraps(), step.source());
    memory.read({table.space, table.index, table.offset + row * row_bytes},
                {into + i * row_bytes, row_bytes});
  }
  memory.publish(*step.memory(), count * row_bytes, frame);
}

}  // namespace kiln::loader
