#include "model.h"

#include <utility>

#include "refusal.h"

namespace server {
namespace {

using kiln::runtime::Context;

Clock::duration from_seconds(double seconds) {
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

Model::Model(std::string path, const Capacity& capacity, MemoryLimit& memory)
    : capacity_(capacity),
      memory_(memory),
      file_(std::move(path), capacity.threads, memory),
      sequences_(capacity.sequences, from_seconds(capacity.sequence_timeout)) {}

Clock::duration Model::timeout() const { return from_seconds(capacity_.timeout); }

Model::Ticket::Ticket(Model& model) : model_(model) {
  int admitted = model.admitted_;
  do {
    if (admitted >= model.capacity_.contexts + model.capacity_.queue)
      throw Refusal("the model's queue is full", Status::too_many_requests);
  } while (!model.admitted_.compare_exchange_weak(admitted, admitted + 1));
}

Model::Slot::Slot(Model& model, Clock::time_point deadline) : model_(model) {
  std::unique_lock lock(model.mutex_);
  if (!model.has_free_slot_.wait_until(lock, deadline,
                                       [&] { return model.running_ < model.capacity_.contexts; }))
    throw Refusal("the request has timed out in the queue", Status::timed_out);
  ++model.running_;
}

Model::Slot::~Slot() {
  const std::scoped_lock lock(model_.mutex_);
  --model_.running_;
  model_.has_free_slot_.notify_one();
}

Model::Call::Call(Model& model, SequencePart part, Clock::time_point deadline)
    : model_(model), part_(std::move(part)), deadline_(deadline) {
  if (!part_.id.empty()) turn_.emplace(model.sequences_, part_.id, deadline);
  const bool is_open = turn_ && turn_->state();
  version_ = is_open && !part_.starts ? turn_->state()->version : model.current();
  if (!version_->has_state()) {
    if (!is_open) turn_.reset();  // There is nothing to take turns at.
    return;
  }
  if (!turn_)
    throw Refusal(
        "the model keeps state between requests, so each must name its sequence with the parameter "
        "'sequence_id', and the first must set 'sequence_start'");
  if (!is_open && !part_.starts)
    throw Refusal("the sequence " + part_.id +
                  " is unknown, has ended or has expired; its first request must "
                  "set 'sequence_start'");
  if (part_.starts && !part_.ends) turn_->reserve();
}

Context& Model::Call::run(const std::function<void(Context&)>& prepare) try {
  slot_.emplace(model_, deadline_);
  Context& context = choose_context();
  prepare(context);
  context.resume();
  const Watchdog::Watch watch(model_.watchdog_, context, deadline_);
  context.run();
  if (turn_) advance_sequence();
  return context;
} catch (const kiln::runtime::Error& error) {
  if (error.status() == KILN_BAD_FILE) give_up_version();
  if (error.status() != KILN_CANCELLED) throw;
  throw Refusal("the request has timed out while it ran", Status::timed_out);
}

Context& Model::Call::choose_context() {
  if (!version_->has_state()) return lease_.emplace(*version_).context();
  if (!part_.starts) return turn_->state()->context;
  detached_ = std::make_unique<SequenceState>(SequenceState{version_, version_->new_context()});
  return detached_->context;
}

void Model::Call::advance_sequence() {
  std::unique_ptr<SequenceState>& state = turn_->state();
  if (part_.starts) state = std::move(detached_);
  if (part_.ends) detached_ = std::move(state);
}

void Model::Call::give_up_version() {
  model_.file_.retire(*version_);
  const bool loses_sequence = turn_ && turn_->state() && turn_->state()->version == version_;
  if (loses_sequence) turn_->state().reset();
  throw Refusal(std::string("the model's file has been overwritten") +
                    (loses_sequence ? ", which ends the sequence" : ""),
                Status::unavailable);
}

}  // namespace server
