#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace kiln {

/// A file descriptor, with reads and writes that move all of their bytes or throw an Error.
class OpenFile {
 public:
  /// Refuses anything but a regular file.
  static OpenFile for_reading(const std::string& path);
  /// `bytes` zeros in `folder`. It never has a name, so it ends with its process however that ends.
  static OpenFile temporary(const std::string& folder, uint64_t bytes);

  OpenFile(OpenFile&& other) noexcept;
  ~OpenFile();

  /// What the system says of a file now. The times are in nanoseconds.
  struct Stamp {
    uint64_t size = 0;
    int64_t written = 0;  ///< Anyone who may write to the file can set this back.
    int64_t changed = 0;  ///< Renaming it, or a new mode, counts too.
  };
  Stamp stamp() const;

  const std::string& name() const { return name_; }
  /// When it was opened.
  uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }
  void read_at(uint64_t offset, std::span<std::byte> into) const;
  void write_at(uint64_t offset, std::span<const std::byte> bytes) const;
  /// All of it, read-only, for the caller to unmap.
  std::span<const std::byte> map() const;

 private:
  OpenFile(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  [[noreturn]] void refuse_to(const char* verb, const char* why) const;

  int descriptor_;
  std::string name_;
  uint64_t size_ = 0;
};

/// A file's times move in ticks of some milliseconds, so a write in the tick of the last would not show in
/// its stamp. This returns once the tick that holds `time` has ended.
void wait_for_tick_after(int64_t time);

}  // namespace kiln
