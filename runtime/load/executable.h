#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/exec_format/reader.h"
#include "kiln/runtime/gpu/gpu.h"
#include "kiln/runtime/load/load_options.h"
#include "kiln/runtime/load/loaded_file.h"
#include "kiln/runtime/load/signature.h"
#include "kiln/runtime/memory/buffer.h"

namespace kiln::loader {

/// A .kiln file in memory, aligned for kernels.
struct FileBytes {
  static FileBytes map(const std::string& path);
  static FileBytes copy(std::span<const std::byte> bytes, const Allocator& allocator = {});
  /// Copies only if they are not aligned.
  static FileBytes borrow(std::span<const std::byte> bytes, const Allocator& allocator);

  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;
  std::string name = "the executable in memory";
  LoadedFile* on_disk = nullptr;  ///< The owner, if it is one of these.
};

/// A verified file with its weights addressable and one image's code ready to call. Immutable.
class Executable {
 public:
  Executable(FileBytes file, LoadOptions options);

  std::span<const std::byte> file() const { return reader_.bytes(); }
  const fb::Executable& description() const { return reader_.description(); }
  const std::vector<Signature>& entries() const { return entries_; }
  const std::vector<TensorInfo>& variables() const { return variables_; }

  uint32_t image_index() const { return image_index_; }
  const fb::Image& image() const { return *description().images()->Get(image_index_); }
  /// Null if it runs on the CPU.
  const Gpu* gpu() const { return gpu_.get(); }
  /// Null for one in an overlay.
  kiln_kernel kernel(size_t index) const { return kernels_[index]; }
  const CustomOp& custom_op(size_t index) const { return custom_ops_[index]; }

  std::span<const std::byte> segment(size_t index) const { return segments_[index]; }
  /// Copies part of any segment. That of a remote one is read and checked now, and is never mapped in.
  void read(size_t segment, uint64_t offset, std::span<std::byte> into) const;

  /// These two go around every use of the weights, and throw if the file has been written into.
  WeightReading start_reading() const {
    return watched_ ? watched_->start_reading(reader_) : WeightReading{};
  }
  void confirm(WeightReading reading) const {
    if (watched_) watched_->confirm(reader_, reading);
  }

  /// Writes the file that was loaded.
  void save(const std::string& path) const;

  /// Whether a run can leave anything behind for a later one, other than the count of random draws.
  bool has_state() const;

  const Allocator& allocator() const { return allocator_; }

 private:
  std::span<const std::byte> load_data(const fb::Segment& segment);
  void load_code();
  void read_blocks(const fb::Segment& segment, uint64_t offset, std::span<std::byte> into) const;
  Buffer& unpack(const fb::Segment& segment, const Allocator& allocator);

  std::shared_ptr<void> file_owner_;
  LoadedFile* on_disk_;
  LoadedFile* watched_ = nullptr;  // The same, if weights are used where they lie in it.
  std::shared_ptr<void> kernel_owner_;
  exec_format::Reader reader_;
  Allocator allocator_;
  uint32_t image_index_ = 0;
  std::unique_ptr<Gpu> gpu_;
  std::vector<kiln_kernel> kernels_;
  std::vector<CustomOp> custom_ops_;
  std::vector<Buffer> unpacked_;
  std::vector<std::span<const std::byte>> segments_;
  std::vector<Signature> entries_;
  std::vector<TensorInfo> variables_;
};

}  // namespace kiln::loader
