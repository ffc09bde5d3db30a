#include "kiln/capture/gguf/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace kiln::gguf {
namespace {

/// The values whose keys start with an architecture's name.
class Keys {
 public:
  Keys(const File& file, std::string_view architecture)
      : file_(file), prefix_(fmt::format("{}.", architecture)) {}

  const Metadatum* find(const std::string& key) const { return file_.find(prefix_ + key); }

  /// From 1 on, unless it may be missing and then is 0. A list has one for each layer; without a layer, they
  /// must be equal.
  int64_t size(const std::string& key, std::optional<int64_t> otherwise = {},
               std::optional<size_t> layer = {}) const {
    if (!find(key) && otherwise) return *otherwise;
    const Metadatum* value = &required(key);
    if (value->is_array()) {
      if (value->size() <= layer.value_or(0)) refuse(key, "lacks a number for some layer");
      if (!layer && std::ranges::count(*value, value->front()) != std::ssize(*value))
        refuse(key, "must be the same in every layer");
      value = &value->at(layer.value_or(0));
    }
    if (!value->is_number_integer()) refuse(key, "must be one integer");
    const auto size = value->get<int64_t>();
    if (size < (otherwise == 0 ? 0 : 1) || size > INT32_MAX) refuse(key, fmt::format("cannot be {}", size));
    return size;
  }

  double number(const std::string& key, std::optional<double> otherwise = {}) const {
    if (!find(key) && otherwise) return *otherwise;
    if (!required(key).is_number()) refuse(key, "must be one number");
    const auto number = required(key).get<double>();
    if (!(number >= 0) || std::isinf(number)) refuse(key, fmt::format("cannot be {}", number));
    return number;
  }

  std::string text(const std::string& key, const std::string& otherwise) const {
    if (find(key) && !find(key)->is_string()) refuse(key, "must be a string");
    return find(key) ? find(key)->get<std::string>() : otherwise;
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view fault) const {
    fail("'{}{}' {}", prefix_, key, fault);
  }

 private:
  const Metadatum& required(const std::string& key) const {
    if (!find(key)) fail("the file lacks the value '{}{}'", prefix_, key);
    return *find(key);
  }

  const File& file_;
  std::string prefix_;
};

const Architecture& architecture_of(const File& file) {
  const Metadatum* name = file.find("general.architecture");
  if (!name || !name->is_string()) fail("the file lacks the string 'general.architecture'");
  const auto found = std::ranges::find(architectures, name->get<std::string>(), &Architecture::name);
  if (found != architectures.end()) return *found;
  std::vector<std::string_view> known;
  known.reserve(std::size(architectures));
  for (const Architecture& architecture : architectures) known.push_back(architecture.name);
  fail("the architecture '{}' is not supported; expected {}", name->get<std::string>(),
       fmt::join(known, ", "));
}

void expect_plain_attention(const Keys& keys) {
  for (const char* key : {"attention.scale", "attention.clamp_kqv", "attention.max_alibi_bias"})
    if (keys.number(key, 0) != 0) keys.refuse(key, "is not supported");
  if (const Metadatum* causal = keys.find("attention.causal"); causal && *causal == 0)
    keys.refuse("attention.causal", "must be true");
}

Rotary rotary_in(const Keys& keys, int64_t head_width) {
  const std::string kind = keys.text("rope.scaling.type", "linear");
  if (kind != "none" && kind != "linear" && kind != "yarn" && kind != "longrope")
    fail("the rotary scaling '{}' is not supported; expected none, linear, yarn or longrope", kind);
  const double factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 0));
  const Rotary rotary{
      .width = keys.size("rope.dimension_count", head_width),
      .base = keys.number("rope.freq_base", 10000),
      .factor = kind == "none" || factor == 0 ? 1 : factor,
      .gain = keys.number("rope.scaling.attn_factor", 1),
      .is_yarn = kind == "yarn",
      .original_context = keys.size("rope.scaling.original_context_length", keys.size("context_length"))};
  if (rotary.width % 2 != 0 || rotary.width > head_width)
    fail("heads of {} cannot have a rotary width of {}", head_width, rotary.width);
  if (rotary.base == 0) keys.refuse("rope.freq_base", "cannot be 0");
  return rotary;
}

bool has_window(const Keys& keys, const Architecture& architecture, size_t layer) {
  if (architecture.window_period == 0) return false;
  const std::string key = "attention.sliding_window_pattern";
  if (keys.find(key) && keys.find(key)->is_array()) return keys.size(key, 0, layer) != 0;
  const int64_t period = keys.find(key) ? keys.size(key, 0) : architecture.window_period;
  return period == 0 || static_cast<int64_t>(layer) % period < period - 1;
}

}  // namespace

Settings::Settings(const File& file) : architecture(architecture_of(file)) {
  const Keys keys(file, architecture.name);
  expect_plain_attention(keys);
  width = keys.size("embedding_length");
  experts = keys.size("expert_count", 0);
  chosen_experts = experts > 0 ? keys.size("expert_used_count") : 0;
  if (chosen_experts > experts) fail("{} of {} experts cannot be chosen", chosen_experts, experts);
  const int64_t window = keys.find("attention.sliding_window") ? keys.size("attention.sliding_window", 0)
                                                               : architecture.default_window;

  // Damaged metadata could ask for any amount of memory, so each layer's tensors vouch for it first.
  for (size_t layer = 0; std::ssize(layers) < keys.size("block_count"); ++layer) {
    file.tensor(fmt::format("blk.{}.attn_norm.weight", layer));
    const int64_t heads = keys.size("attention.head_count", {}, layer),
                  key_heads = keys.size("attention.head_count_kv", heads, layer);
    if (heads % key_heads != 0) fail("{} heads cannot share {} key heads", heads, key_heads);
    const bool has_own_width = experts > 0 && keys.find("expert_feed_forward_length");
    layers.push_back(
        {heads, key_heads,
         keys.size(has_own_width ? "expert_feed_forward_length" : "feed_forward_length", {}, layer),
         has_window(keys, architecture, layer) ? window : 0});
  }
  const int64_t share = width / layers.front().heads;
  head_width = keys.size("attention.key_length", share);
  if (head_width == 0) fail("{} heads cannot share a width of {}", layers.front().heads, width);
  if (keys.size("attention.value_length", share) != head_width)
    fail("keys and values of different widths are not supported");

  // A window that llama.cpp does not read for this architecture may be meant or not. Within it, both agree.
  longest_context = keys.size("context_length");
  if (window > 0 && architecture.window_period == 0 && !architecture.ignores_window)
    longest_context = std::min(longest_context, window);

  epsilon = keys.number("attention.layer_norm_rms_epsilon");
  score_scale =
      1 / std::sqrt(std::ssize(layers) == architecture.layers_with_other_scale ? share : head_width);
  attention_cap =
      architecture.attention_cap > 0 ? keys.number("attn_logit_softcapping", architecture.attention_cap) : 0;
  logit_cap =
      architecture.scales_embedding ? keys.number("final_logit_softcapping", architecture.logit_cap) : 0;
  rotary_in_windows = rotary = rotary_in(keys, head_width);
  if (architecture.base_in_windows > 0)
    std::tie(rotary_in_windows.base, rotary_in_windows.factor) = std::pair(architecture.base_in_windows, 1);
  rotary_in_windows.base = keys.number("rope.freq_base_swa", rotary_in_windows.base);
}

}  // namespace kiln::gguf
