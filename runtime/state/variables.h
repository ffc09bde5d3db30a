#pragma once

#include <exception>
#include <span>
#include <vector>

#include "kiln/runtime/load/executable.h"
#include "kiln/runtime/memory/buffer.h"
#include "kiln/runtime/state/spill_file.h"
#include "kiln/runtime/state/storage.h"

namespace kiln::loader {

/// What one replica keeps between runs: its variables and its remote buffers.
class Variables {
 public:
  Variables(const Executable& executable, const Allocator& allocator);

  const Allocator& allocator() const { return allocator_; }
  SpillFile& spill_file() { return spill_file_; }

  size_t count() const { return variables_.size(); }
  std::span<std::byte> storage(size_t index) const { return variables_[index].storage.bytes(); }
  /// On a GPU, a variable lies here, and its storage holds only what the host has asked for.
  const GpuMemory& on_gpu(size_t index) const { return *variables_[index].on_gpu; }
  const Gpu* gpu() const { return executable_.gpu(); }
  size_t bytes(size_t index) const { return variables_[index].bytes; }
  uint64_t bytes(Storage storage) const {
    return storage.is_remote ? spill_file_.bytes(storage.index) : this->storage(storage.index).size();
  }
  std::span<const std::byte> get(size_t index);
  /// The bytes of a part may stop short of its padding.
  void set(size_t index, std::span<const std::byte> bytes);
  void reset(size_t index);

  /// For a write that the system has cut short. Until the variable is set or reset, `require_unspoiled`
  /// throws with this cause.
  void spoil(size_t index, const std::exception_ptr& cause) { variables_[index].spoiled_by = cause; }
  void require_unspoiled(size_t index) const;

 private:
  struct Variable {
    Buffer storage;
    size_t bytes = 0;
    int remote_buffer = -1;  // if there is one, `storage` is empty
    std::exception_ptr spoiled_by;
    std::unique_ptr<GpuMemory> on_gpu;
  };

  void write(size_t index, size_t offset, std::span<const std::byte> bytes);
  void write_initial_value(size_t index);

  const Executable& executable_;
  const Allocator allocator_;
  std::vector<Variable> variables_;
  SpillFile spill_file_;
  std::unique_ptr<GpuQueue> queue_;  // for getting and setting them
};

}  // namespace kiln::loader
