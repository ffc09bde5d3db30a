// The queues between the application and a stream's threads.

#include <algorithm>

#include "kiln/runtime/failure.h"
#include "kiln/runtime/streams/stream.h"

namespace kiln::loader {
namespace {

void require_count(size_t given, size_t expected) {
  if (given != expected)
    refuse(
        {"an element of this feed is ", expected, expected == 1 ? " tensor" : " tensors", ", not ", given});
}

void check_tensor(const char* role, const TensorInfo& info, const kiln_tensor& tensor) {
  info.check(role, tensor);
  if (!tensor.data && byte_count(tensor) > 0) refuse({role, " '", info.name, "': its data is NULL"});
}

[[noreturn]] void report_timeout() { throw Failure(KILN_TIMED_OUT, {"the time is up"}); }

}  // namespace

void Stream::report_end() const {
  if (is_cancelled_) throw Failure(KILN_CANCELLED, {"the stream has been cancelled"});
  if (failure_) std::rethrow_exception(failure_);
  throw Failure(KILN_END_OF_STREAM, {"the stream has ended"});
}

void Stream::require_threads() const {
  if (is_inherited())
    throw Failure(KILN_SYSTEM_ERROR, {"the stream was opened before this process was forked"});
}

void Stream::push(const char* feed, std::span<const kiln_tensor> tensors, Monitor::Deadline deadline) {
  require_threads();
  if (!feed) return push_element(tensors, deadline);
  const size_t index = find_by_name("streamed input", signature_.streamed_inputs, feed);
  require_count(tensors.size(), 1);
  check_tensor("streamed input", signature_.streamed_inputs[index], tensors.front());
  push_streamed(index, tensors.front(), deadline);
}

/// The copying is done without the lock, into slots that no other thread uses until `commit`.
template <class HasRoom, class Copy, class Commit>
void Stream::push_by(End& end, Monitor::Deadline deadline, const HasRoom& has_room, const Copy& copy,
                     const Commit& commit) {
  Monitor::Lock lock = monitor_.lock();
  const auto has_stopped = [&] {
    const uint64_t most = &end == &inputs_ ? signature_.description.repeat_count() : 0;
    return is_closed_ || is_cancelled_ || failure_ || has_ended_ || (most > 0 && end.count >= most);
  };
  if (!monitor_.wait(
          lock, [&] { return has_stopped() || (!end.is_busy && std::ranges::all_of(flows_, has_room)); },
          deadline))
    report_timeout();
  if (has_stopped()) report_end();
  end.is_busy = true;
  lock.unlock();
  std::exception_ptr failure;
  try {
    for (Flow& flow : flows_) copy(flow);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  end.is_busy = false;
  end.count += failure ? 0 : 1;
  for (Flow& flow : flows_) commit(flow);
  monitor_.notify();
  if (failure) std::rethrow_exception(failure);
}

void Stream::check_element(std::span<const kiln_tensor> tensors) {
  if (runs_by_itself_)
    refuse({"'", signature_.name, "' has no inputs of its own; name one of its streamed inputs"});
  require_count(tensors.size(), signature_.inputs.size());
  for (size_t i = 0; i < tensors.size(); ++i) check_tensor("input", signature_.inputs[i], tensors[i]);
  const Monitor::Lock lock = monitor_.lock();
  for (size_t i = 0; i < tensors.size(); ++i)
    pushed_dimensions_.set_input_shape(i, {tensors[i].shape, tensors[i].rank});
  pushed_dimensions_.solve();
}

void Stream::push_element(std::span<const kiln_tensor> tensors, Monitor::Deadline deadline) {
  check_element(tensors);
  const auto takes_next = [&](const Flow& flow) {
    return share_of(flow, inputs_.count + 1) > share_of(flow, inputs_.count);
  };
  const auto copy = [&](Flow& flow) {
    for (size_t i = 0; i < tensors.size() && takes_next(flow); ++i)
      flow.lane.wire(i)[share_of(flow, inputs_.count)].copy(tensors[i]);
  };
  // With no tensors to take room, the count itself must stay within the queue's depth.
  const auto has_room = [&](const Flow& flow) {
    return !takes_next(flow) ||
           (flow.can_advance(-1) && (!tensors.empty() || flow.done(-1) - flow.done(0) <= options_.depth));
  };
  push_by(inputs_, deadline, has_room, copy,
          [&](Flow& flow) { flow.pushed() = share_of(flow, inputs_.count); });
}

void Stream::push_streamed(size_t feed, const kiln_tensor& tensor, Monitor::Deadline deadline) {
  End& end = infeeds_[feed];
  push_by(
      end, deadline, [&](const Flow& flow) { return !flow.lane.call(0) || flow.infeeds[feed].has_room(); },
      [&](Flow& flow) { flow.infeeds[feed].ring[end.count].copy(tensor); },
      [&](Flow& flow) { flow.infeeds[feed].put = end.count; });
}

/// A pop takes the buffers themselves, and leaves those of the last pop in their place.
void Stream::pop(const char* feed, std::span<kiln_tensor> tensors, Monitor::Deadline deadline) {
  require_threads();
  const size_t index = feed ? find_by_name("streamed output", signature_.streamed_outputs, feed) : 0;
  const End& end = feed ? outfeeds_[index] : outputs_;
  require_count(tensors.size(), end.given.size());
  Monitor::Lock lock = monitor_.lock();
  feed ? pop_streamed(index, lock, deadline) : pop_element(lock, deadline);
  std::ranges::transform(end.given, tensors.begin(), &Slot::tensor);
  monitor_.notify();
}

std::optional<int64_t> Stream::poppable_element() const {
  const auto is_ready = [&](int64_t element) {
    return std::ranges::all_of(flows_, [&](const Flow& flow) {
      const int64_t needed = share_of(flow, element + 1);
      if (needed == share_of(flow, element)) return true;
      for (int stage = 0; stage < signature_.route.stage_count(); ++stage)
        if (flow.lane.sends(stage) && flow.sent[stage] < needed) return false;
      return flow.finished() >= needed;
    });
  };
  int64_t element = outputs_.count;
  if (options_.keep_last)
    for (const Flow& flow : flows_)
      if (is_delivered(flow))
        element =
            std::max(element, is_dealt_ ? (flow.finished() - 1) * devices_.replicas() + flow.lane.replica()
                                        : flow.finished() - 1);
  return is_ready(element) ? std::optional(element) : std::nullopt;
}

void Stream::pop_element(Monitor::Lock& lock, Monitor::Deadline deadline) {
  if (!monitor_.wait(lock, [&] { return is_cancelled_ || has_ended_ || poppable_element(); }, deadline))
    report_timeout();
  const std::optional<int64_t> element = poppable_element();
  if (is_cancelled_ || !element) report_end();
  outputs_.count = *element + 1;
  Flow& flow = flows_[is_dealt_ ? *element % devices_.replicas() : 0];
  flow.released() = share_of(flow, outputs_.count);
  for (size_t i = 0; i < outputs_.given.size(); ++i)
    std::swap(outputs_.given[i], flow.lane.wire(signature_.route.outputs[i])[flow.released() - 1]);
}

/// Over MPI, each rank has the streamed outputs of its own replica.
void Stream::pop_streamed(size_t feed, Monitor::Lock& lock, Monitor::Deadline deadline) {
  Flow::Queue& queue = (devices_.rank_count() > 1 ? flows_.back() : flows_.front()).outfeeds[feed];
  if (!monitor_.wait(lock, [&] { return is_cancelled_ || has_ended_ || queue.taken < queue.put; }, deadline))
    report_timeout();
  if (is_cancelled_ || queue.taken == queue.put) report_end();
  std::swap(outfeeds_[feed].given.front(), queue.ring[queue.taken++]);
}

/// The moves of one step wake the application once between them, unless one has to wait.
void Stream::move(int replica, const fb::Feed& step, std::span<const size_t> numbers, const Memory& memory,
                  const Frame* frame) {
  const bool is_over_mpi = devices_.rank_count() > 1;
  if (step.is_outfeed() && replica > 0 && !is_over_mpi) return;
  Flow& flow = is_over_mpi ? flows_.back() : flows_[replica];
  Monitor::Lock lock = monitor_.lock();
  for (const fb::FeedMove* move : *step.moves()) {
    const size_t feed = numbers[move->feed()];
    Flow::Queue& queue = (step.is_outfeed() ? flow.outfeeds : flow.infeeds)[feed];
    const TensorInfo& info =
        (step.is_outfeed() ? signature_.streamed_outputs : signature_.streamed_inputs)[feed];
    kiln_tensor tensor{info.dtype, info.rank, info.shape};
    const size_t bytes = byte_count(tensor);
    const bool replaces =
        step.is_outfeed() && signature_.description.streamed_outputs()->Get(feed)->keeps_last();
    if (replaces) queue.taken = queue.put;

    const auto is_ready = [&] { return step.is_outfeed() ? queue.has_room() : queue.taken < queue.put; };
    const auto must_stop = [&] { return failure_ || is_cancelled_ || (is_closed_ && !step.is_outfeed()); };
    if (!is_ready()) monitor_.notify();
    monitor_.wait(lock, [&] { return is_ready() || must_stop(); });
    // A lone replica's variables are in order here, whatever the reason to stop.
    if (is_cancelled_ && !step.is_outfeed() && devices_.replicas() == 1) throw EndOfStream();
    if (is_cancelled_ || (failure_ && !is_ready())) report_end();
    if (!is_ready()) throw EndOfStream();

    int64_t& count = step.is_outfeed() ? queue.put : queue.taken;
    Slot& slot = queue.ring[count];
    lock.unlock();
    if (step.is_outfeed()) {
      tensor.data = memory.fetch(move->address(), bytes, frame);
      slot.copy(tensor);
    } else {
      std::copy_n(static_cast<const std::byte*>(slot.tensor().data), bytes,
                  memory.locate(move->address(), bytes, frame));
      memory.publish(move->address(), bytes, frame);
    }
    lock.lock();
    ++count;
  }
  monitor_.notify();
}

}  // namespace kiln::loader
