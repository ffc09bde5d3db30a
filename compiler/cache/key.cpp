#include "kiln/compiler/cache/key.h"

#include <xxhash.h>

#include "kiln/compiler/cache/build_id.h"
#include "kiln/ir/kir.h"
#include "kiln/target/targets.h"

namespace kiln {

CacheKey cache_key(const Module& module, const CompileOptions& options) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  CacheKey key;
  const auto add = [&](std::span<const std::byte> bytes) {
    XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
    key.model_bytes += bytes.size();
  };
  std::string settings = compiler_build_id() + to_json(options);
  for (const Cpu* cpu : Targets(options.targets).cpus()) settings += fmt::format(" {}", cpu->name);
  add(std::as_bytes(std::span(settings)));
  write_kir(module, add);
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  key.file_name = fmt::format("{:016x}{:016x}.kiln", hash.high64, hash.low64);
  return key;
}

}  // namespace kiln
