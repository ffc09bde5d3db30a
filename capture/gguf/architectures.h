// What sets the architectures apart, as llama.cpp has it in src/models. Biases, experts and a fused
// `attn_qkv` are not listed: any architecture has them if its file does.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kiln::gguf {

enum class Gate : uint8_t { silu, gelu, clamped_silu };

struct Architecture {
  std::string_view name;
  bool turns_neighbours = false;     // a rotary pair is two neighbours, and not one element of each half
  bool normalizes_heads = false;     // of queries and keys
  bool normalizes_branches = false;  // their results, before they are added
  bool scales_embedding = false;
  bool has_sinks = false;
  Gate gate = Gate::silu;
  bool has_gate_in_up = false;  // `ffn_up` has the gate's rows and then its own
  std::string_view feed_forward_norm = "ffn_norm";

  /// Of so many layers, all but the last have a sliding window. With 0, none has.
  int64_t window_period = 0;
  int64_t default_window = 0;
  /// Unless it is 0, such layers have this rotary base by default, and their positions are not scaled.
  double base_in_windows = 0;
  /// llama.cpp turns the window off, and its results are those that the file's users know.
  bool ignores_window = false;

  double attention_cap = 0, logit_cap = 0;  // by default; 0 for none
  /// The model with this many layers scales its scores by `width / heads`, and not by the width of a head.
  int64_t layers_with_other_scale = 0;
};

inline constexpr std::array architectures{
    Architecture{.name = "llama", .turns_neighbours = true},
    Architecture{.name = "qwen2"},
    Architecture{.name = "qwen3", .normalizes_heads = true},
    Architecture{.name = "qwen3moe", .normalizes_heads = true},
    Architecture{.name = "phi3", .has_gate_in_up = true, .ignores_window = true},
    Architecture{.name = "gemma2",
                 .normalizes_branches = true,
                 .scales_embedding = true,
                 .gate = Gate::gelu,
                 .window_period = 2,
                 .default_window = 4096,
                 .attention_cap = 50,
                 .logit_cap = 30,
                 .layers_with_other_scale = 46},
    Architecture{.name = "gemma3",
                 .normalizes_heads = true,
                 .normalizes_branches = true,
                 .scales_embedding = true,
                 .gate = Gate::gelu,
                 .window_period = 6,
                 .base_in_windows = 10000,
                 .layers_with_other_scale = 62},
    Architecture{.name = "gpt-oss",
                 .has_sinks = true,
                 .gate = Gate::clamped_silu,
                 .feed_forward_norm = "post_attention_norm",
                 .window_period = 2},
};

}  // namespace kiln::gguf
