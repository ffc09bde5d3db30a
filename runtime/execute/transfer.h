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

 private:
  const fb::Transfer& description_;
  const Memory& memory_;
  RemotePlace remote_;
  std::span<std::byte> bytes_;
};

void transfer_rows(const fb::TransferRows& step, const Memory& memory, const Frame* frame);

}  // namespace kiln::loader
