#include "kiln/server/scheduling/generator.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln::server {
namespace {

template <class Work>
void attempt(Generation& generation, const Work& work) try {
  work();
} catch (const std::exception&) {
  generation.end_with(Refusal::current());
}

}  // namespace

Generator::~Generator() {
  const std::scoped_lock lock(mutex_);
  is_closing_ = true;
  has_work_.notify_one();
}

void Generator::submit(Job job) {
  std::list<Generation> arrival;
  const int64_t slots = arrival.emplace_back(std::move(job)).model().slots;
  const std::scoped_lock lock(mutex_);
  const int64_t admitted = std::ssize(waiting_) + std::ranges::count_if(running_, [](const Generation& each) {
                             return !each.has_ended();
                           });
  if (admitted >= slots + environment_.settings.queue) throw Refusal::queue_full();
  if (!thread_.joinable()) thread_ = std::jthread([this] { serve(); });
  waiting_.splice(waiting_.end(), arrival);
  has_work_.notify_one();
}

Generator::Load Generator::load() const {
  const std::scoped_lock lock(mutex_);
  return {waiting_.size(), running_.size()};
}

void Generator::serve() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [&] { return is_closing_ || !waiting_.empty() || !running_.empty(); });
      if (is_closing_) return;
    }
    for (Generation& leaver : update_slots()) {
      if (std::ranges::count(running_, leaver.version, &Generation::version) == 0) leaver.model().rest();
      if (!leaver.has_ended())
        leaver.end_with(*leaver.interruption(leaver.slot() < 0 ? "in the queue" : "while it ran"));
    }
    read_prompts();
    decode();
  }
}

std::list<Generation> Generator::update_slots() {
  const std::scoped_lock lock(mutex_);
  std::list<Generation> leavers;
  for (std::list<Generation>* list : {&running_, &waiting_})
    for (auto next = list->begin(); next != list->end();)
      if (const auto each = next++; each->has_ended() || each->interruption(""))
        leavers.splice(leavers.end(), *list, each);

  // Each version has a cache of its own.
  std::map<const LanguageModel*, std::vector<bool>> taken;
  const auto slots_of = [&](const Generation& each) -> std::vector<bool>& {
    return taken.try_emplace(&each.model(), each.model().slots).first->second;
  };
  for (const Generation& each : running_) slots_of(each)[each.slot()] = true;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto each = next++;
    std::vector<bool>& slots = slots_of(*each);
    const auto free = std::find(slots.begin(), slots.end(), false);
    if (free == slots.end()) continue;
    *free = true;
    each->start_in(free - slots.begin());
    running_.splice(running_.end(), waiting_, each);
  }
  return leavers;
}

/// Prompts take turns, so that a long one holds up neither short ones nor the tokens of others.
void Generator::read_prompts() {
  for (int64_t budget = environment_.settings.prompt_piece; budget > 0;) {
    const auto reader = std::ranges::find_if(
        running_, [](const Generation& each) { return !each.has_read_prompt() && !each.has_ended(); });
    if (reader == running_.end()) return;
    attempt(*reader, [&] { budget -= reader->read_piece(); });
    const std::scoped_lock lock(mutex_);
    running_.splice(running_.end(), running_, reader);
    if (!reader->has_read_prompt()) return;
  }
}

void Generator::decode() {
  std::map<const LanguageModel*, std::vector<Generation*>> batches;
  for (Generation& each : running_)
    if (each.has_read_prompt() && !each.has_ended()) batches[&each.model()].push_back(&each);
  for (const auto& [model, batch] : batches) decode_together(batch);
}

void Generator::decode_together(const std::vector<Generation*>& batch) {
  std::vector<int64_t> slots, tokens, positions;
  for (const Generation* each : batch) {
    slots.push_back(each->slot());
    tokens.push_back(each->last_token());
    positions.push_back(each->position());
  }
  const Clock::time_point start = Clock::now();
  std::span<const float> logits;
  try {
    logits = batch.front()->model().decode(slots, tokens, positions);
  } catch (const std::exception&) {
    if (batch.size() == 1) return batch.front()->end_with(Refusal::current());
    // A failed run has changed no slot, so each can try alone.
    for (Generation* each : batch) decode_together({each});
    return;
  }
  const Clock::duration decoding = Clock::now() - start;
  batch.front()->version->statistics()->count_run(std::ssize(batch), {.infer = decoding});
  const size_t vocabulary = logits.size() / batch.size();
  for (size_t i = 0; i < batch.size(); ++i)
    attempt(*batch[i], [&] { batch[i]->advance(logits.subspan(i * vocabulary, vocabulary), decoding); });
}

}  // namespace kiln::server
