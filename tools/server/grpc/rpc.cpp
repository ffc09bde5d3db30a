#include "kiln/server/grpc/rpc.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kiln/server/net/front_end.h"

namespace kiln::server {
namespace {

/// A stream is not read while its client leaves so many answers untaken.
constexpr size_t most_unwritten = 64;

grpc::StatusCode code_of(Status status) {
  switch (status) {
    case Status::ok: return grpc::OK;
    case Status::bad_request:
    case Status::method_not_allowed:
    case Status::unsupported_media_type: return grpc::INVALID_ARGUMENT;
    case Status::forbidden: return grpc::PERMISSION_DENIED;
    case Status::not_found: return grpc::NOT_FOUND;
    case Status::too_slow:
    case Status::timed_out: return grpc::DEADLINE_EXCEEDED;
    case Status::too_large:
    case Status::too_many_requests: return grpc::RESOURCE_EXHAUSTED;
    case Status::abandoned: return grpc::CANCELLED;
    case Status::not_implemented: return grpc::UNIMPLEMENTED;
    case Status::unavailable: return grpc::UNAVAILABLE;
    case Status::internal_error: break;
  }
  return grpc::INTERNAL;
}

std::string bytes_of(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  static_cast<void>(buffer.Dump(&slices));
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices)
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  return bytes;
}

/// The buffer takes the message's bytes as they are.
grpc::ByteBuffer buffer_of(std::string message) {
  auto* held = new std::string(std::move(message));
  const grpc::Slice slice(
      held->data(), held->size(), [](void* string) { delete static_cast<std::string*>(string); }, held);
  return {&slice, 1};
}

}  // namespace

void Rpc::await(grpc::AsyncGenericService& service, std::function<void()> on_arrival) {
  const auto self = shared_from_this();
  context_.AsyncNotifyWhenDone(EventLoop::then([self](bool) {
    // It may come before the event that says that the RPC has arrived.
    self->has_ended_ = true;
    if (self->method_) self->on_done();
  }));
  service.RequestCall(&context_, &stream_, shared_.loop.queue(), shared_.loop.queue(),
                      EventLoop::then([self, on_arrival = std::move(on_arrival)](bool has_arrived) {
                        if (!has_arrived) return;  // The server is stopping.
                        on_arrival();
                        if (!self->has_ended_) self->start();
                      }));
}

void Rpc::start() {
  const Settings& settings = shared_.environment.settings;
  position_ = shared_.all.insert(shared_.all.end(), shared_from_this());
  ++shared_.environment.monitor.grpc_calls;
  method_ = &method_named(context_.method());
  if (!method_->is_stream) unread_ = make_call();
  if (method_->method == Method::unknown)
    return refuse_unread(Refusal("cannot answer " + context_.method(), Status::not_implemented));

  const auto begin_reading = [this, &settings] {
    may_read_ = true;
    read_deadline_ = after(settings.transfer_timeout);
    read_if_ready();
  };
  if (is_probe(method_->method)) return begin_reading();
  read_deadline_ = after(settings.timeout);
  ticket_.queue(shared_.places, begin_reading);
}

void Rpc::on_done() {
  for (const auto& [key, call] : std::exchange(with_service_, {})) call->abandon();
  if (unread_) shared_.service.refuse(*std::exchange(unread_, nullptr), Refusal::client_gone());
  ticket_.leave();
  shared_.all.erase(position_);
  --shared_.environment.monitor.grpc_calls;
}

std::shared_ptr<GrpcCall> Rpc::make_call() {
  // The last reference to an RPC must be dropped on the loop's thread.
  const auto deliver_later = [&loop = shared_.loop, weak = weak_from_this()](GrpcCall* call,
                                                                             GrpcReply reply) {
    loop.post([weak, call, held = std::make_shared<GrpcReply>(std::move(reply))] {
      if (const auto self = weak.lock()) self->deliver(call, std::move(*held));
    });
  };
  return std::make_shared<GrpcCall>(shared_.environment, shared_.service, context_.peer(), *method_,
                                    deliver_later);
}

void Rpc::check(Clock::time_point now) {
  if (write_deadline_ && now >= write_deadline_) {
    write_deadline_.reset();
    shared_.environment.note_dropped_answer("grpc", context_.peer());
    return context_.TryCancel();
  }
  if (has_ended_ || has_read_all_ || !with_service_.empty() || !outbox_.empty()) return;
  if (shared_.environment.phase != Phase::serving) {
    read_deadline_ = std::min(read_deadline_.value_or(now), method_->is_stream ? now : now + last_chance);
    if (now >= read_deadline_) refuse_unread(Refusal::stopping());
  } else if (read_deadline_ && now >= read_deadline_) {
    const bool has_waited = !is_probe(method_->method) && !ticket_.has_place();
    refuse_unread(has_waited ? Refusal::timed_out("behind other connections") : Refusal::too_slow());
  }
}

// ---- Reading

void Rpc::read_if_ready() {
  if (!may_read_ || has_ended_ || has_read_all_ || outbox_.size() >= most_unwritten) return;
  may_read_ = false;
  // The library does not say when a message begins, so a stream that is slow looks like one that is idle.
  if (method_->is_stream) read_deadline_ = Clock::now() + idle_timeout;
  stream_.Read(&incoming_, EventLoop::then([self = shared_from_this()](bool has_message) {
    self->on_read(has_message);
  }));
}

void Rpc::on_read(bool has_message) {
  if (has_ended_ || has_read_all_) return;
  if (!has_message && unread_) return refuse_unread(Refusal("the request has no message"));
  has_read_all_ = !has_message || !method_->is_stream;
  if (!has_message) return write_or_finish();

  const std::shared_ptr<GrpcCall> call = unread_ ? std::exchange(unread_, nullptr) : make_call();
  with_service_[call.get()] = call;
  // The next message is read only once this one is in its queue, so that those of a sequence stay in order.
  const auto read_next = [&loop = shared_.loop, weak = weak_from_this()] {
    loop.post([weak] {
      if (const auto self = weak.lock()) {
        self->may_read_ = true;
        self->read_if_ready();
      }
    });
  };
  call->serve(
      incoming_.Length(), [&] { return bytes_of(incoming_); },
      method_->is_stream ? std::function<void()>(read_next) : [] {});
  incoming_.Clear();
}

void Rpc::refuse_unread(const Refusal& refusal) {
  has_read_all_ = true;
  if (!unread_) return finish({code_of(refusal.status), refusal.what()});
  const std::shared_ptr<GrpcCall> call = std::exchange(unread_, nullptr);
  with_service_[call.get()] = call;
  shared_.service.refuse(*call, refusal);
}

// ---- Writing

void Rpc::deliver(GrpcCall* call, GrpcReply reply) {
  if (has_ended_) return;
  if (reply.is_last) with_service_.erase(call);
  if (reply.refusal) return finish({code_of(reply.refusal->status), reply.refusal->what()});
  outbox_.push_back(std::move(reply));
  write_or_finish();
}

void Rpc::write_or_finish() {
  if (is_writing_ || has_ended_) return;
  if (outbox_.empty()) {
    if (has_read_all_ && with_service_.empty()) finish(grpc::Status::OK);
    return;
  }
  is_writing_ = true;
  write_deadline_ = after(shared_.environment.settings.transfer_timeout);
  void* written = EventLoop::then([this, self = shared_from_this()](bool) {
    is_writing_ = false;
    write_deadline_.reset();
    outbox_.pop_front();
    if (method_->is_stream) read_deadline_ = Clock::now() + idle_timeout;
    write_or_finish();
    read_if_ready();
  });
  const grpc::ByteBuffer message = buffer_of(std::move(outbox_.front().message));
  if (method_->is_stream) return stream_.Write(message, written);
  has_ended_ = true;
  stream_.WriteAndFinish(message, {}, grpc::Status::OK, written);
}

void Rpc::finish(const grpc::Status& status) {
  has_ended_ = true;
  write_deadline_ = after(shared_.environment.settings.transfer_timeout);
  stream_.Finish(status, EventLoop::then([self = shared_from_this()](bool) {}));
}

}  // namespace kiln::server
