#include "kiln/server/grpc/grpc_call.h"

#include <utility>

#include "kiln/server/grpc/protobuf_messages.h"
#include "kiln/server/net/decompress.h"

namespace kiln::server {
namespace {

constexpr size_t longest_probe = 1024;

/// The first byte of gzip and that of zlib would begin no field of a request, and the library tells nothing
/// more.
bool is_compressed(std::string_view message) {
  return message.starts_with('\x1f') || message.starts_with('\x78');
}

}  // namespace

GrpcCall::GrpcCall(Environment& environment, Service& service, std::string peer, const RpcMethod& rpc_method,
                   std::function<void(GrpcCall*, GrpcReply)> deliver)
    : Call(environment, "grpc", std::move(peer)),
      service_(service),
      rpc_method_(rpc_method),
      deliver_(std::move(deliver)) {
  method = rpc_method.method;
  can_stream = rpc_method.is_stream;
}

void GrpcCall::serve(size_t bytes, const std::function<std::string()>& copy_message,
                     std::function<void()> on_submitted) {
  const auto held = std::make_shared<std::pair<std::string, Claim>>("", environment_.memory);
  try {
    expect_request_within(environment_.settings.most_request_bytes, bytes);
    // A probe is answered even when no memory is left.
    if (!is_probe(method) || bytes > longest_probe) held->second.raise_to(bytes, for_request);
    held->first = copy_message();
  } catch (const std::exception&) {
    refuse(Refusal::current());
    return on_submitted();
  }
  environment_.convert(is_compressed(held->first) ? SIZE_MAX : bytes,
                       [this, self = shared_from_this(), held, on_submitted = std::move(on_submitted)] {
                         attempt([&] { dispatch(held->first, held->second); });
                         on_submitted();
                       });
}

void GrpcCall::dispatch(std::string& message, Claim& memory) {
  if (is_compressed(message))
    message = decompress(message, Coding::zlib_or_gzip, environment_.settings.most_request_bytes, memory);
  Question question = read_question(method, message);
  model = std::move(question.model);
  version = std::move(question.version);
  id = std::move(question.id);
  if (!runs_model(method)) return service_.tell(shared_from_this(), question.parameters);
  service_.run(shared_from_this(), [&] { return read_infer_request(message, environment_.memory); });
}

void GrpcCall::send(json description) {
  deliver_(this, {write_description(rpc_method_.answer, description)});
}

/// Writing one is little more than a copy. It goes to no helper, so the answers on a stream stay in order.
void GrpcCall::send(Response response) try {
  deliver_(this, {.message = write_infer_response({model, statistics->version, id.value_or(""), can_stream},
                                                  response),
                  .memory = std::move(response.memory),
                  .is_last = response.is_last});
} catch (const std::exception&) {
  send(Refusal::current());
}

void GrpcCall::send(const Refusal& refusal) {
  if (can_stream)
    return deliver_(this, {write_stream_error({model, version, id.value_or(""), can_stream}, refusal)});
  // What REST says with its status, gRPC says with the answer's one field.
  const bool is_not_ready = (method == Method::ready || method == Method::model_ready) &&
                            (refusal.status == Status::not_found || refusal.status == Status::unavailable);
  is_not_ready ? send(json{{"ready", false}}) : deliver_(this, {.refusal = refusal});
}

}  // namespace kiln::server
