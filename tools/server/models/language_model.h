#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/server/models/version.h"

namespace kiln::server {

/// As the entry point `sample` takes them.
struct Sampling {
  float temperature = 0;
  int64_t top_k = 0;
  float top_p = 1;
  int64_t seed = 0;
};

/// A version's entry points for generation (docs/generation.md), with the one cache that all of its
/// generations share. A file without slots has a single one. Only one thread may call what is not const.
class LanguageModel {
 public:
  static constexpr const char* entry_name = "generate";

  /// Null if the version is no language model.
  static std::unique_ptr<LanguageModel> of(Version& version);
  LanguageModel(Version& version, const std::map<std::string, std::string>& metadata);

  /// The inputs of the encoder, if there is one, and then the prompt.
  std::vector<kiln_tensor_info> inputs() const;
  static kiln_tensor_info output();
  /// Throws unless the encoder takes these, and puts them in order.
  void check_source(std::vector<Tensor>& source) const;
  bool has_encoder() const { return encode_ != nullptr; }
  /// How many tokens one call of `prefill` takes.
  kiln_dim_info piece_bounds() const { return prefill_.entry.dims().front(); }

  void encode(int64_t slot, const std::vector<Tensor>& source);
  /// These give logits, which last until they are called again.
  std::span<const float> prefill(int64_t slot, std::span<const int64_t> tokens, int64_t position);
  std::span<const float> decode(std::span<const int64_t> in_slots, std::span<const int64_t> tokens,
                                std::span<const int64_t> positions);
  int64_t sample(std::span<const float> logits, const Sampling& sampling, int64_t position);

  /// Says that no slot is in use, so that the cache may be freed.
  void rest();

  const int64_t context_length, slots;
  const std::vector<int64_t> end_tokens;

 private:
  /// Adds the slot to the inputs, if the file has slots.
  void run_in(int64_t slot, const EntryPoint& entry, std::vector<runtime::TensorView> inputs);
  MeteredContext& cache();

  Version& version_;
  const bool has_slots_;
  const EntryPoint &prefill_, &decode_, &sample_;
  const EntryPoint* const encode_;
  std::unique_ptr<MeteredContext> cache_;  // while it is in use
};

}  // namespace kiln::server
