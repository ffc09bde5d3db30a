#pragma once

#include <atomic>
#include <optional>

#include "kiln/exec_format/reader.h"
#include "kiln/os/bus_guard.h"
#include "kiln/os/mapped_file.h"
#include "kiln/os/open_file.h"

namespace kiln::loader {

/// What held when someone began to read the weights.
struct WeightReading {
  bool is_shared = false;
  uint64_t faults = 0;
};

/// A .kiln file in memory, which someone else may write into at any time. Its description is a copy, and so
/// is all of a small file without a budget. Other weights stay a mapping that processes share, and so must be
/// watched.
class LoadedFile {
 public:
  explicit LoadedFile(const std::string& path);

  std::span<const std::byte> bytes() const { return mapping_.bytes(); }
  const OpenFile& file() const { return file_; }

  /// Call this before the checksums are verified.
  void copy_or_watch(const exec_format::Reader& reader);

  /// Throws unless the weights are those that were loaded. If the file has been written into but still has
  /// them, it takes a copy and relies on the file no longer.
  WeightReading start_reading(const exec_format::Reader& reader);
  /// Throws unless they have stayed so.
  void confirm(const exec_format::Reader& reader, WeightReading reading);

 private:
  static constexpr uint64_t never = UINT64_MAX;

  /// A page fault maps its neighbours too, which a memory budget has no room for.
  void keep_remote_parts_unmapped(const exec_format::Reader& reader) const;
  bool is_as_loaded(const exec_format::Reader& reader, const OpenFile::Stamp& now);
  bool copy_weights(const exec_format::Reader& reader);
  [[noreturn]] void report_change() const;

  const OpenFile file_;
  const OpenFile::Stamp loaded_;
  const MappedFile mapping_;
  std::span<const std::byte> shared_;             // the pages after the description's
  std::optional<BusGuard> guard_;                 // unless all of it is a copy
  std::atomic<int64_t> checked_;                  // the latest change that left the weights as they were
  std::atomic<int64_t> refused_ = 0;              // the latest that did not
  std::atomic<uint64_t> faults_at_copy_ = never;  // that the guard had counted when the weights were copied
};

}  // namespace kiln::loader
