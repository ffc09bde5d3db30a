#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/ir/module.h"

namespace kiln {

struct CacheKey {
  static constexpr size_t digits = 32;

  std::string file_name;  // that many hexadecimal digits, and ".kiln"
  uint64_t model_bytes = 0;
};

/// A hash of all that goes into an executable. Frozen inputs are part of the module by now.
CacheKey cache_key(const Module& module, const CompileOptions& options);

/// A hash of these two alone, which any build of the compiler finds again.
std::string fingerprint(const Module& module, const std::string& settings);

}  // namespace kiln
