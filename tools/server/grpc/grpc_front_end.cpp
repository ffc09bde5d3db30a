#include "kiln/server/grpc/grpc_front_end.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>
#include <utility>
#include <vector>

#include "kiln/server/grpc/library_log.h"
#include "kiln/server/grpc/rpc.h"

namespace kiln::server {
namespace {

/// It uses gRPC's queue of events, and calls without generated code. Those are seen from their start, before
/// their message has come, so they can be given a deadline.
class GrpcFrontEnd final : public FrontEnd {
 public:
  GrpcFrontEnd(Environment& environment, Service& service, int listener, int most_descriptors)
      : listener_(listener),
        most_descriptors_(most_descriptors),
        acceptor_(builder_.experimental().AddExternalConnectionAcceptor(
            grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
            grpc::InsecureServerCredentials())),
        rpcs_{environment, service, EventLoop(builder_.AddCompletionQueue()),
              Places(environment.settings.connections)} {
    configure(environment.settings);
    server_ = builder_.BuildAndStart();
    if (!server_) throw std::runtime_error("cannot start gRPC");
    std::thread([this] {
      await_rpc();
      rpcs_.loop.run(deadline_interval, [this] { check_deadlines(); });
    }).detach();
  }

  /// The system gives out the lowest descriptor that is free, so a high one shows how many are open.
  void adopt(int socket) override {
    if (socket >= most_descriptors_) return static_cast<void>(close(socket));
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection{
        .listener_fd = listener_, .fd = socket};
    acceptor_->HandleNewConnection(&connection);
  }

  bool is_busy() const override { return rpcs_.environment.monitor.grpc_calls > 0; }

 private:
  void configure(const Settings& settings) {
    const auto in_milliseconds = [](double seconds) { return static_cast<int>(seconds * 1000); };
    builder_.RegisterAsyncGenericService(&generic_);
    // The library would inflate a message of any size, and only then compare it with its limit.
    builder_.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    builder_.SetMaxReceiveMessageSize(INT_MAX);
    // Messages that are still arriving are the library's. Beyond this, it cancels calls.
    grpc::ResourceQuota quota;
    builder_.SetResourceQuota(
        quota.Resize(std::max(4 * settings.most_request_bytes + (64 << 20), settings.most_memory_bytes / 8)));
    builder_.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                                in_milliseconds(settings.transfer_timeout));
    builder_.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, in_milliseconds(in_seconds(idle_timeout)));
    builder_.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
    // By default it hangs up on a client that sends keep-alive pings.
    builder_.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder_.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  }

  void await_rpc() {
    std::make_shared<Rpc>(rpcs_)->await(generic_, [this] { await_rpc(); });
  }

  void check_deadlines() {
    // This sends the clients elsewhere, and then waits for their calls, which this thread has to serve.
    if (rpcs_.environment.phase != Phase::serving && !std::exchange(is_shutting_down_, true))
      std::thread([this] { server_->Shutdown(); }).detach();
    const Clock::time_point now = Clock::now();
    for (const auto& rpc : std::vector(rpcs_.all.begin(), rpcs_.all.end())) rpc->check(now);
  }

  const int listener_;  // gRPC only names it, but its newer versions abort without one
  const int most_descriptors_;
  grpc::ServerBuilder builder_;
  grpc::AsyncGenericService generic_;
  const std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  Rpcs rpcs_;
  std::unique_ptr<grpc::Server> server_;
  bool is_shutting_down_ = false;
};

}  // namespace

std::unique_ptr<FrontEnd> start_grpc(Environment& environment, Service& service, int listener,
                                     int most_descriptors) {
  // Debian builds Abseil with this check on, which takes a global lock whenever gRPC takes any.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  log_library_messages(environment.log);
  return std::make_unique<GrpcFrontEnd>(environment, service, listener, most_descriptors);
}

}  // namespace kiln::server
