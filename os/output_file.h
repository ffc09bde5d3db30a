#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace kiln {

/// A file that is written beside its path, and renamed by `commit`. An earlier file there stays whole until
/// then, and processes that have mapped it keep its contents afterwards. The new file gets its mode, and its
/// owner and group where that is allowed. A symbolic link stays, and the file behind it is written.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes what was not committed.
  ~OutputFile();

  void write_at(uint64_t offset, std::span<const std::byte> bytes);
  /// Before `commit`, for a file that cannot be made again: it then survives a loss of power too.
  void flush_to_disk();
  void commit();

  /// For a program that writes one file at a time: a signal that asks it to stop first removes that file.
  static void remove_when_interrupted();

 private:
  [[noreturn]] void refuse_with(int error_number) const;

  std::string path_;
  std::string destination_;  // behind any links
  std::string temporary_path_;
  int descriptor_ = -1;
  bool is_committed_ = false;
};

/// Writes a whole file in that way.
void write_text(const std::string& path, std::string_view text);

}  // namespace kiln
