#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "kiln/server/grpc/event_loop.h"
#include "kiln/server/grpc/grpc_call.h"
#include "kiln/server/net/places.h"

namespace kiln::server {

class Rpc;

/// What the RPCs share. Only the loop's thread touches it.
struct Rpcs {
  Environment& environment;
  Service& service;
  EventLoop loop;
  Places places;
  std::list<std::shared_ptr<Rpc>> all;
};

/// One RPC of a client's. It carries one call, or as many as the client likes if it is a stream.
class Rpc : public std::enable_shared_from_this<Rpc> {
 public:
  explicit Rpc(Rpcs& shared) : shared_(shared) {}

  /// Becomes the next RPC that comes, and then calls `on_arrival`.
  void await(grpc::AsyncGenericService& service, std::function<void()> on_arrival);
  /// Ends whatever has outlasted its deadline.
  void check(Clock::time_point now);

 private:
  void start();
  void on_done();
  std::shared_ptr<GrpcCall> make_call();
  Clock::time_point after(double seconds) const { return Clock::now() + from_seconds(seconds); }

  void read_if_ready();
  void on_read(bool has_message);
  void refuse_unread(const Refusal& refusal);

  void deliver(GrpcCall* call, GrpcReply reply);
  void write_or_finish();
  void finish(const grpc::Status& status);

  Rpcs& shared_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  std::list<std::shared_ptr<Rpc>>::iterator position_;
  const RpcMethod* method_ = nullptr;
  Places::Ticket ticket_;

  grpc::ByteBuffer incoming_;
  std::shared_ptr<GrpcCall> unread_;  // The one call of an RPC that is no stream, until its message has come.
  std::map<GrpcCall*, std::shared_ptr<GrpcCall>> with_service_;
  std::deque<GrpcReply> outbox_;  // The first is being written, if any is.
  std::optional<Clock::time_point> read_deadline_, write_deadline_;
  bool may_read_ = false, has_read_all_ = false, is_writing_ = false, has_ended_ = false;
};

}  // namespace kiln::server
