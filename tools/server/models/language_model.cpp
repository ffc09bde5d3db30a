#include "kiln/server/models/language_model.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace kiln::server {
namespace {

using runtime::TensorView;

template <class T>
TensorView scalar(const T& value) {
  return {runtime::dtype_of<T>(), {}, &value};
}

/// `length` must outlive the view.
template <class T>
TensorView list(std::span<const T> values, const int64_t& length) {
  return {runtime::dtype_of<T>(), {&length, 1}, values.data()};
}

kiln_tensor_info tokens_named(const char* name) {
  static constexpr int64_t free_size = -1;
  static constexpr const char* size_name = "tokens";
  return {name, KILN_I64, 1, &free_size, &size_name};
}

bool has_entry(const Version& version, const std::string& name) {
  return std::ranges::count(version.executable().entries(), name, &runtime::Entry::name) > 0;
}

std::vector<int64_t> end_tokens_in(const std::map<std::string, std::string>& metadata) {
  const auto found = metadata.find("generation.end_tokens");
  std::istringstream text(found == metadata.end() ? "" : found->second);
  std::vector<int64_t> tokens;
  for (int64_t token = 0; text >> token; text.ignore()) tokens.push_back(token);
  return tokens;
}

}  // namespace

std::unique_ptr<LanguageModel> LanguageModel::of(Version& version) {
  if (!has_entry(version, "prefill") || !has_entry(version, "sample")) return nullptr;
  const std::map<std::string, std::string> metadata = version.executable().metadata();
  return metadata.contains("generation.context") ? std::make_unique<LanguageModel>(version, metadata)
                                                 : nullptr;
}

LanguageModel::LanguageModel(Version& version, const std::map<std::string, std::string>& metadata)
    : context_length(std::stoll(metadata.at("generation.context"))),
      slots(std::stoll(metadata.at("generation.slots"))),
      end_tokens(end_tokens_in(metadata)),
      version_(version),
      has_slots_(slots > 1),
      prefill_(version.entry(has_slots_ ? "prefill_slot" : "prefill")),
      decode_(version.entry(has_slots_ ? "decode_slots" : "decode")),
      sample_(version.entry("sample")),
      encode_(has_entry(version, "encode") ? &version.entry(has_slots_ ? "encode_slot" : "encode")
                                           : nullptr) {}

std::vector<kiln_tensor_info> LanguageModel::inputs() const {
  std::vector<kiln_tensor_info> infos =
      encode_ ? version_.entry("encode").inputs : std::vector<kiln_tensor_info>{};
  infos.push_back(tokens_named(encode_ ? "decoder_input_ids" : "input_ids"));
  return infos;
}

kiln_tensor_info LanguageModel::output() { return tokens_named("output_ids"); }

void LanguageModel::check_source(std::vector<Tensor>& source) const {
  if (!encode_) {
    if (!source.empty())
      throw Refusal("no input is named '" + source.front().name + "'; expected 'input_ids'");
    return;
  }
  const EntryPoint& encoder = version_.entry("encode");
  encoder.put_in_order(source);
  version_.expect_within_limit(encoder.predict(views_of(source)));
}

void LanguageModel::encode(int64_t slot, const std::vector<Tensor>& source) {
  run_in(slot, *encode_, views_of(source));
}

std::span<const float> LanguageModel::prefill(int64_t slot, std::span<const int64_t> tokens,
                                              int64_t position) {
  const int64_t length = std::ssize(tokens);
  run_in(slot, prefill_, {list(tokens, length), scalar(position)});
  return cache().output(0).as<float>();
}

std::span<const float> LanguageModel::decode(std::span<const int64_t> in_slots,
                                             std::span<const int64_t> tokens,
                                             std::span<const int64_t> positions) {
  const int64_t count = std::ssize(tokens);
  if (has_slots_)
    cache().run(decode_, std::array{list(tokens, count), list(positions, count), list(in_slots, count)});
  else
    cache().run(decode_, std::array{scalar(tokens.front()), scalar(positions.front())});
  return cache().output(0).as<float>();
}

int64_t LanguageModel::sample(std::span<const float> logits, const Sampling& sampling, int64_t position) {
  const int64_t vocabulary = std::ssize(logits);
  cache().run(sample_,
              std::array{list(logits, vocabulary), scalar(sampling.temperature), scalar(sampling.top_k),
                         scalar(sampling.top_p), scalar(sampling.seed), scalar(position)});
  return cache().output(0).as<int64_t>().front();
}

void LanguageModel::rest() {
  if (cache_) version_.give_back(std::move(cache_));
}

void LanguageModel::run_in(int64_t slot, const EntryPoint& entry, std::vector<TensorView> inputs) {
  if (has_slots_) inputs.push_back(scalar(slot));
  cache().run(entry, inputs);
}

MeteredContext& LanguageModel::cache() {
  if (!cache_) cache_ = version_.borrow_context();
  return *cache_;
}

}  // namespace kiln::server
