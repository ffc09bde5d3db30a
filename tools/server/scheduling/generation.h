#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "kiln/server/models/language_model.h"
#include "kiln/server/scheduling/job.h"

namespace kiln::server {

/// A job that continues a prompt, token by token.
class Generation : public Job {
 public:
  /// Throws a Refusal if the request does not suit its version.
  explicit Generation(Job job);

  LanguageModel& model() const { return *version->language_model(); }
  bool has_read_prompt() const { return position_ >= std::ssize(prompt_); }
  bool has_ended() const { return has_ended_; }
  int64_t slot() const { return slot_; }
  int64_t position() const { return position_; }
  int64_t last_token() const { return generated_.back(); }

  void start_in(int64_t slot);
  /// Reads the next piece of the prompt, and gives its length. The last piece brings the first token.
  int64_t read_piece();
  /// After its last token has been decoded, with the logits that came of it.
  void advance(std::span<const float> logits, Clock::duration decoding);
  void end_with(const Refusal& refusal);

 private:
  void read_prompt();
  void read_parameters();
  void draw_token(std::span<const float> logits);

  std::vector<int64_t> prompt_, end_tokens_, generated_;
  Sampling sampling_;
  size_t most_tokens_ = 0;
  bool streams_ = false;
  std::atomic<bool> has_ended_ = false;
  int64_t slot_ = -1;
  int64_t position_ = 0;  // how many tokens its slot holds
  Clock::duration waited_{}, computed_{};
};

}  // namespace kiln::server
