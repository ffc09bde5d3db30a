#pragma once

#include "kiln/capture/gguf/architectures.h"
#include "kiln/capture/gguf/file.h"
#include "kiln/capture/gguf/rotary.h"

namespace kiln::gguf {

struct LayerSettings {
  int64_t heads, key_heads, hidden_width;
  int64_t window;  // 0 for none
};

/// What a file's metadata says of its model.
struct Settings {
  /// Refuses, by name, another architecture and whatever this one has that Kiln lacks.
  explicit Settings(const File& file);

  const Architecture& architecture;
  std::vector<LayerSettings> layers;
  int64_t width, head_width, longest_context;
  int64_t experts, chosen_experts;  // 0 for none
  double epsilon, score_scale, attention_cap, logit_cap;
  Rotary rotary, rotary_in_windows;
};

}  // namespace kiln::gguf
