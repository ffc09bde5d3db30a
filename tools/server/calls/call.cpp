#include "kiln/server/calls/call.h"

#include <utility>

namespace kiln::server {
namespace {

const char* name_of(Method method) {
  switch (method) {
    case Method::unknown: break;
    case Method::live: return "live";
    case Method::ready: return "ready";
    case Method::metrics: return "metrics";
    case Method::server_metadata: return "server_metadata";
    case Method::model_ready: return "model_ready";
    case Method::model_metadata: return "model_metadata";
    case Method::model_config: return "model_config";
    case Method::statistics: return "statistics";
    case Method::index: return "index";
    case Method::load: return "load";
    case Method::unload: return "unload";
    case Method::infer: return "infer";
    case Method::generate: return "generate";
    case Method::generate_stream: return "generate_stream";
  }
  return "unknown";
}

Level level_of(Status status) {
  return status == Status::ok ? Level::info : status < Status::internal_error ? Level::warning : Level::error;
}

}  // namespace

Call::Call(Environment& environment, const char* protocol, std::string peer)
    : environment_(environment), protocol_(protocol), peer_(std::move(peer)) {}

void Call::answer(json description) {
  if (end(Status::ok)) send(std::move(description));
}

void Call::answer(Response response) {
  if (response.is_last ? end(Status::ok) : !has_ended_) send(std::move(response));
}

void Call::refuse(const Refusal& refusal) {
  if (end(refusal.status, refusal.what())) send(refusal);
}

bool Call::end(Status status, const char* error) {
  if (has_ended_.exchange(true)) return false;
  const Clock::duration duration = Clock::now() - start_;
  environment_.monitor.count_call(protocol_, name_of(method), status);
  if (statistics) statistics->count_request(status, duration);
  if (!error && !environment_.settings.logs_calls) return true;

  json fields{{"protocol", protocol_},
              {"peer", peer_},
              {"call", name_of(method)},
              {"status", status},
              {"seconds", logged_seconds(duration)}};
  if (!model.empty()) fields["model"] = model;
  if (statistics || !version.empty()) fields["version"] = statistics ? statistics->version : version;
  if (id && !id->empty()) fields["id"] = *id;
  if (error) fields["error"] = error;
  environment_.log.write(level_of(status), "call", fields);
  return true;
}

}  // namespace kiln::server
