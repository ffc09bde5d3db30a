#include "kiln/compiler/cache/key.h"

#include <xxhash.h>

#include "kiln/compiler/cache/build_id.h"
#include "kiln/compiler/calibration/calibration.h"
#include "kiln/ir/kir.h"
#include "kiln/target/targets.h"

namespace kiln {

namespace {

class Hash {
 public:
  Hash() { XXH3_128bits_reset(state_.get()); }

  void add(std::span<const std::byte> bytes) {
    XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
    bytes_ += bytes.size();
  }
  void add(const std::string& text) { add(std::as_bytes(std::span(text))); }
  void add(const Module& module) {
    write_kir(module, [&](std::span<const std::byte> bytes) { add(bytes); });
  }

  uint64_t bytes() const { return bytes_; }
  std::string digits() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(), XXH3_freeState};
  uint64_t bytes_ = 0;
};

}  // namespace

CacheKey cache_key(const Module& module, const CompileOptions& options) {
  Hash hash;
  hash.add(compiler_build_id() + to_json(options));
  for (const Cpu* cpu : Targets(options.targets).cpus()) hash.add(fmt::format(" {}", cpu->name));
  hash.add(module);
  const uint64_t model_bytes = hash.bytes();
  if (const auto& calibration = options.precision.calibration) {
    hash.add(fmt::format("{} samples", calibration->samples.size()));
    for (const Sample& sample : calibration->samples)
      for (const Array& input : sample.inputs) {
        hash.add(fmt::format("{} {}", sample.entry, input.type()));
        hash.add(input.bytes());
      }
  }
  return {.file_name = hash.digits() + ".kiln", .model_bytes = model_bytes};
}

std::string fingerprint(const Module& module, const std::string& settings) {
  Hash hash;
  hash.add(settings);
  hash.add(module);
  return hash.digits();
}

}  // namespace kiln
