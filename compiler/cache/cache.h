#pragma once

#include <filesystem>

#include "kiln/compiler/monitor.h"
#include "kiln/compiler/options/options.h"

namespace kiln {

/// A folder of executables, each named by a hash of all that went into it: the graph, the weights, the
/// options, the targets, and the builds of Kiln and LLVM. Processes may share it without locks, since an
/// entry appears whole or not at all, and is checked when it is used. A folder or an entry that another user
/// owns or may write is passed over.
class CompileCache {
 public:
  /// One that keeps nothing.
  CompileCache() = default;
  /// Beyond `capacity` bytes, the entries that were used longest ago are removed.
  CompileCache(std::filesystem::path folder, uint64_t capacity)
      : folder_(std::move(folder)), capacity_(capacity) {}
  /// KILN_CACHE is its folder, or "off", and KILN_CACHE_MIB its capacity.
  static CompileCache from_environment();

  /// Writes what `kiln::compile_to_file` would, which is all that it does if the folder cannot be used.
  void compile_to_file(Module module, const CompileOptions& options, const std::string& path,
                       Monitor& monitor = Monitor::none()) const;

 private:
  bool has_room_for(uint64_t model_bytes) const;
  void trim() const;

  std::filesystem::path folder_;
  uint64_t capacity_ = 0;
};

}  // namespace kiln
