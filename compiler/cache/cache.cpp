#include "kiln/compiler/cache/cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "kiln/compiler/cache/key.h"
#include "kiln/compiler/compile.h"
#include "kiln/exec_format/reader.h"
#include "kiln/os/cache_folder.h"
#include "kiln/os/mapped_file.h"
#include "kiln/os/open_file.h"
#include "kiln/os/output_file.h"
#include "kiln/support/parse_number.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t default_capacity_mib = 2048;

uint64_t capacity_from_environment() {
  const char* given = std::getenv("KILN_CACHE_MIB");
  const std::string_view text = given ? given : "";
  const auto mib = text.empty() ? default_capacity_mib : parse_number<uint32_t>(text);
  if (!mib) fail("KILN_CACHE_MIB: expected a number of MiB, got '{}'", text);
  return uint64_t{*mib} << 20;
}

/// The folder may hold files of the user's too.
bool is_entry(const fs::path& path) {
  const std::string stem = path.stem();
  return path.extension() == ".kiln" && stem.size() == CacheKey::digits &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// A Draft or an OutputFile whose process was killed. One that is in use is written to far more often than
/// this.
bool is_abandoned(const fs::directory_entry& file) {
  constexpr std::chrono::hours patience(24);
  std::error_code gone;
  return file.path().filename().string().starts_with(".kiln-") && file.path().extension() == ".tmp" &&
         file.last_write_time(gone) < fs::file_time_type::clock::now() - patience;
}

/// An empty, private file in the cache's folder. What is saved over it is private too, whatever the umask.
class Draft {
 public:
  explicit Draft(const fs::path& folder) : path_(folder / ".kiln-XXXXXX.tmp") {
    const int descriptor = mkstemps(path_.data(), std::ssize(std::string_view(".tmp")));
    if (descriptor < 0)
      path_.clear();
    else
      close(descriptor);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  /// Empty if it could not be made.
  const std::string& path() const { return path_; }
  /// Replaces whatever has that name, and follows no link.
  void publish_as(const fs::path& entry) {
    if (std::rename(path_.c_str(), entry.c_str()) == 0) path_.clear();
  }

 private:
  std::string path_;
};

/// Null if the entry is missing or damaged, or if someone else could have written it.
std::unique_ptr<MappedFile> open_entry(const fs::path& entry) try {
  std::error_code gone;
  const OpenFile opened = OpenFile::for_reading(entry);
  if (fs::is_symlink(entry, gone) || !is_users_alone(opened)) return nullptr;
  auto file = std::make_unique<MappedFile>(opened);
  exec_format::Reader(file->bytes(), entry).check_all();
  return file;
} catch (const Error&) {
  return nullptr;
}

bool copy_out(const fs::path& entry, const std::string& path) {
  const std::unique_ptr<MappedFile> cached = open_entry(entry);
  if (!cached) return false;
  std::error_code ignored;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
  OutputFile output(path);
  output.write_at(0, cached->bytes());
  output.commit();
  return true;
}

}  // namespace

CompileCache CompileCache::from_environment() {
  const std::string folder = cache_folder("executables");
  if (folder.empty()) return {};
  return {folder, capacity_from_environment()};
}

void CompileCache::compile_to_file(Module module, const CompileOptions& options, const std::string& path,
                                   Monitor& monitor) const {
  if (capacity_ > 0 && prepare_private_folder(folder_)) {
    const CacheKey key = cache_key(module, options);
    const fs::path entry = folder_ / key.file_name;
    if (copy_out(entry, path)) return;
    if (Draft draft(folder_); !draft.path().empty() && has_room_for(key.model_bytes)) {
      kiln::compile_to_file(clone(module), options, draft.path(), monitor);
      draft.publish_as(entry);
      const bool is_copied = copy_out(entry, path);  // Another process may have removed it already.
      trim();
      if (is_copied) return;
    }
  }
  kiln::compile_to_file(std::move(module), options, path, monitor);
}

bool CompileCache::has_room_for(uint64_t model_bytes) const {
  constexpr uint64_t margin = 8;  // Packing can enlarge weights, and the output may go to the same disk.
  std::error_code ignored;
  return model_bytes <= capacity_ && model_bytes * margin <= fs::space(folder_, ignored).available;
}

void CompileCache::trim() const {
  std::error_code gone;  // Other processes trim too.
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_, gone)) {
    if (is_entry(file)) entries.emplace_back(file.last_write_time(gone), file);
    if (is_abandoned(file)) fs::remove(file, gone);
  }
  std::ranges::sort(entries, std::greater());
  uint64_t total = 0;
  for (const auto& [used, entry] : entries) {
    const uint64_t bytes = fs::file_size(entry, gone);
    total += gone ? 0 : bytes;
    if (total > capacity_) fs::remove(entry, gone);
  }
}

}  // namespace kiln
