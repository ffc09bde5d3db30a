#include "kiln/server/scheduling/generation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

namespace kiln::server {
namespace {

int64_t pieces_of(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace

Generation::Generation(Job job) : Job(std::move(job)) {
  expect_version();
  if (!version->language_model())
    throw Refusal("the model cannot generate, since it has not been compiled as a language model");
  for (const auto& [name, form] : request.outputs) {
    if (name != LanguageModel::output().name)
      throw Refusal("no output is named '" + name + "'; expected 'output_ids'");
    request.form = form;
  }
  read_prompt();
  model().check_source(request.inputs);
  read_parameters();
}

/// Takes it out of the request's inputs, which leaves those of the encoder.
void Generation::read_prompt() {
  const std::string name = model().inputs().back().name;
  const auto given = std::ranges::find(request.inputs, name, &Tensor::name);
  if (given == request.inputs.end()) throw Refusal(fmt::format("input '{}' is missing", name));
  if (given->dtype != KILN_I64 || given->shape.size() != 1)
    throw Refusal(fmt::format("input '{}': expected INT64, with one axis", name));
  const std::span<const int64_t> tokens = given->view().as<int64_t>();
  if (tokens.empty() || std::ssize(tokens) > model().context_length)
    throw Refusal(fmt::format("input '{}': expected from 1 to {} tokens, got {}", name,
                              model().context_length, tokens.size()));
  prompt_.assign(tokens.begin(), tokens.end());
  request.inputs.erase(given);
}

void Generation::read_parameters() {
  const Parameters& parameters = request.parameters;
  parameters.expect_only({"max_tokens", "temperature", "top_k", "top_p", "seed", "end_id", "ignore_eos",
                          "stream", "timeout", "binary_data_output"});
  // The token after a full context can still be drawn.
  const uint64_t room = model().context_length - prompt_.size() + 1;
  most_tokens_ = std::min(parameters.count("max_tokens").value_or(room), room);
  if (most_tokens_ == 0) throw Refusal("'max_tokens' must be 1 or more");
  sampling_ = {
      .temperature = static_cast<float>(parameters.number("temperature").value_or(0)),
      .top_k = static_cast<int64_t>(std::min<uint64_t>(parameters.count("top_k").value_or(0), INT64_MAX)),
      .top_p = static_cast<float>(parameters.number("top_p").value_or(1)),
      .seed = static_cast<int64_t>(parameters.count("seed").value_or(std::random_device()()))};
  // `sample` checks these too, but only once the prompt has been read.
  if (!(sampling_.temperature >= 0 && std::isfinite(sampling_.temperature)))
    throw Refusal(
        fmt::format("the temperature must be finite, and 0 or more, got {}", sampling_.temperature));
  if (!(sampling_.top_p > 0 && sampling_.top_p <= 1))
    throw Refusal(fmt::format("top_p must be above 0 and at most 1, got {}", sampling_.top_p));
  if (!parameters.flag("ignore_eos")) end_tokens_ = model().end_tokens;
  if (const auto token = parameters.count("end_id")) end_tokens_.push_back(static_cast<int64_t>(*token));
  streams_ = parameters.flag("stream", call->can_stream);
  if (streams_ && !call->can_stream) throw Refusal("this call gives one answer, so 'stream' cannot be true");
}

void Generation::start_in(int64_t slot) {
  slot_ = slot;
  waited_ = Clock::now() - queued;
}

int64_t Generation::read_piece() try {
  const Clock::time_point start = Clock::now();
  if (position_ == 0 && model().has_encoder()) model().encode(slot_, request.inputs);
  // The pieces are even, and depend on the prompt alone, so that other requests cannot change their rounding.
  const kiln_dim_info bounds = model().piece_bounds();
  const int64_t left = std::ssize(prompt_) - position_,
                longest = std::min(std::max<int64_t>(environment.settings.prompt_piece, 2 * bounds.min - 1),
                                   bounds.max),
                length = pieces_of(left, pieces_of(left, longest));
  const std::span<const float> logits =
      model().prefill(slot_, std::span(prompt_).subspan(position_, length), position_);
  position_ += length;
  const Clock::duration reading = Clock::now() - start;
  computed_ += reading;
  call->statistics->count_run(1, {.infer = reading});
  call->statistics->count_tokens(length, 0);
  if (has_read_prompt()) draw_token(logits);
  return length;
} catch (const runtime::Error& error) {
  if (error.status() != KILN_RUN_FAILED) throw;
  throw Refusal(std::string("the model cannot read the prompt: ") + error.what());
}

void Generation::advance(std::span<const float> logits, Clock::duration decoding) {
  ++position_;
  computed_ += decoding;
  draw_token(logits);
}

void Generation::end_with(const Refusal& refusal) {
  has_ended_ = true;
  call->refuse(refusal);
}

void Generation::draw_token(std::span<const float> logits) {
  generated_.push_back(model().sample(logits, sampling_, position_));
  call->statistics->count_tokens(0, 1);
  const bool ends_text = std::ranges::count(end_tokens_, last_token()) > 0;
  has_ended_ = ends_text || generated_.size() == most_tokens_;
  if (!has_ended_ && !streams_) return;

  const std::span<const int64_t> news = std::span(generated_).last(streams_ ? 1 : generated_.size());
  Tensor tokens{LanguageModel::output().name, KILN_I64, {std::ssize(news)}};
  for (const int64_t token : news) append_element(tokens.data, token);
  Response response(environment.memory);
  response.outputs.push_back({std::move(tokens), request.form});
  response.is_last = has_ended_;
  if (has_ended_) {
    response.finish_reason = ends_text ? "end" : "length";
    call->statistics->count_service(1, waited_, {.infer = computed_});
  }
  call->answer(std::move(response));
  // A stream that flows has not hung, however long it is.
  if (request.parameters.count("timeout").value_or(0) == 0)
    deadline = Clock::now() + from_seconds(environment.settings.timeout);
}

}  // namespace kiln::server
