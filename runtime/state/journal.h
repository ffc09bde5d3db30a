#pragma once

#include <memory>
#include <vector>

#include "kiln/runtime/gpu/gpu_stack.h"
#include "kiln/runtime/state/storage.h"
#include "kiln/runtime/state/variables.h"

namespace kiln::loader {

/// An undo log: what one run has overwritten of a replica's state. What came from the spill file waits in a
/// file too. It holds less than twice each thing that is written, and keeps its memory for the next run.
class Journal {
 public:
  explicit Journal(Variables& variables) : variables_(variables) {}

  /// On a GPU, what it keeps stays on the device, and is copied in turn with the run's other commands.
  void copy_on(GpuQueue* queue) { queue_ = queue; }

  /// Call this before the bytes are overwritten. Gives false once all of the storage has been kept.
  bool keep(Storage storage, uint64_t offset, uint64_t bytes);
  void keep_whole(Storage storage) { keep(storage, 0, variables_.bytes(storage)); }

  /// Says that the commit has begun: nothing more is kept, and the run can no longer be undone.
  void seal() { is_sealed_ = true; }
  bool is_sealed() const { return is_sealed_; }

  /// Puts back what it has kept, the latest first. False if it is sealed, or the system refuses.
  bool undo();
  /// Lets the writes so far stand.
  void forget();
  /// The same, for a new run.
  void restart() {
    forget();
    is_sealed_ = false;
  }

 private:
  struct Record {
    Storage storage;
    uint64_t offset, bytes;
  };

  uint64_t& kept_of(Storage storage);
  GpuSpan on_gpu(const Record& record) const {
    return {&variables_.on_gpu(record.storage.index), record.offset, record.bytes};
  }
  void append(const Record& record);
  void undo_last();
  /// Moves bytes to or from that position of `chunks_`.
  void copy(uint64_t position, std::span<std::byte> bytes, bool is_push);
  void copy_remote(const Record& record, uint64_t position, bool is_push);

  Variables& variables_;
  bool is_sealed_ = false;
  std::vector<uint64_t> kept_;  // bytes of each variable, and then of each remote buffer
  std::vector<Buffer> chunks_;  // a stack of records, each after its bytes unless they are remote
  uint64_t top_ = 0;
  std::unique_ptr<OpenFile> file_;  // a stack of the remote bytes
  uint64_t file_top_ = 0;
  uint64_t forks_ = 0;  // that had happened when the file was made
  GpuQueue* queue_ = nullptr;
  GpuStack gpu_stack_;  // of the bytes that lay on a GPU
};

}  // namespace kiln::loader
