// Steps that move bytes between memory and a file.
#pragma once

#include "kiln/runtime/memory/memory.h"
#include "kiln/runtime/threads/io_workers.h"

namespace kiln::loader {

class Transfer final : public IoJob {
 public:
  Transfer(const fb::Transfer& description, const Memory& memory)
      : description_(description), memory_(memory) {}

  /// Runs it, or leaves it to the workers.
  void start(const Frame* frame, IoWorkers& workers);
  void run() const override;
  /// Waits for the workers, and passes what they have read on to a GPU.
  void finish(IoWorkers& workers);

 private:
  void pass_on() const;

  const fb::Transfer& description_;
  const Memory& memory_;
  RemotePlace remote_;
  std::span<std::byte> bytes_;
  GpuSpan destination_;  // of a load, on a GPU
};

void transfer_rows(const fb::TransferRows& step, const Memory& memory, const Frame* frame);

}  // namespace kiln::loader
