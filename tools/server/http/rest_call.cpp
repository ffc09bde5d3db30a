#include "kiln/server/http/rest_call.h"

#include <charconv>

#include "kiln/server/http/rest_messages.h"
#include "kiln/server/http/routes.h"
#include "kiln/server/net/decompress.h"

namespace kiln::server {
namespace {

Coding coding_named(const std::string& name) {
  if (name.empty() || name == "identity") return Coding::identity;
  if (name == "gzip" || name == "deflate") return Coding::zlib_or_gzip;
  if (name == "br") return Coding::brotli;
  throw Refusal("the encoding '" + name + "' is not supported", Status::unsupported_media_type);
}

/// Roughly, once it is written.
size_t size_of(const Response& response) {
  constexpr size_t growth_as_text = 4;
  size_t bytes = 0;
  for (const auto& [tensor, form] : response.outputs)
    bytes += tensor.data.size() * (form == Form::text ? growth_as_text : 1);
  return bytes;
}

Reply whole(std::string text, const char* type = "application/json") {
  Reply reply{.headers = {{"Content-Type", type}}};
  reply.body.push_back(std::move(text));
  return reply;
}

Reply event(const std::string& text, bool is_last) {
  // The last of these asks nginx to pass on each event as it comes.
  return {.headers = {{"Content-Type", "text/event-stream; charset=utf-8"},
                      {"Cache-Control", "no-cache"},
                      {"X-Accel-Buffering", "no"}},
          .body = {"data: " + text + "\n\n"},
          .is_event = true,
          .is_last = is_last};
}

}  // namespace

RestCall::RestCall(Environment& environment, Service& service, std::string peer, RequestHead head,
                   std::function<void(Reply)> deliver)
    : Call(environment, "http", std::move(peer)),
      service_(service),
      head_(std::move(head)),
      deliver_(std::move(deliver)) {
  Route route = route_of(head_.target);
  method = route.method;
  model = std::move(route.model);
  version = std::move(route.version);
  can_stream = method == Method::generate_stream;
  must_be_post_ = route.is_post;
}

void RestCall::serve(std::string body, Claim memory) {
  // What is compressed may be long, however short it looks.
  const size_t bytes = head_.content_encoding.empty() || body.empty() ? body.size() : SIZE_MAX;
  const auto held = std::make_shared<std::pair<std::string, Claim>>(std::move(body), std::move(memory));
  environment_.convert(bytes, [this, self = shared_from_this(), held] {
    try {
      expect_known_call();
      dispatch(held->first, held->second);
    } catch (const std::exception&) {
      service_.refuse(*this, Refusal::current());
    }
  });
}

void RestCall::expect_known_call() const {
  const bool is_get = head_.verb == "GET" || head_.verb == "HEAD";
  if (method == Method::unknown)
    throw Refusal("cannot answer " + head_.verb + " " + head_.target, Status::not_found);
  if (must_be_post_ ? head_.verb != "POST" : !is_get)
    throw Refusal(runs_model(method) ? "an inference request must be a POST"
                  : must_be_post_    ? "this call must be a POST"
                                     : "this call must be a GET",
                  Status::method_not_allowed);
  if (head_.content_type.starts_with("multipart/"))
    throw Refusal("expected JSON, not a form", Status::unsupported_media_type);
  // Any page that an operator opens could otherwise post to a server on loopback.
  if (head_.is_from_web_page && (method == Method::load || method == Method::unload))
    throw Refusal("a web page may not load or unload models", Status::forbidden);
}

void RestCall::dispatch(std::string& body, Claim& memory) {
  if (const Coding coding = coding_named(head_.content_encoding); coding != Coding::identity && !body.empty())
    body = decompress(body, coding, environment_.settings.most_request_bytes, memory);
  if (runs_model(method)) return service_.run(shared_from_this(), [&] { return read_request(body); });
  service_.tell(shared_from_this(),
                read_repository_parameters(must_be_post_ ? std::string_view(body) : "", environment_.memory));
}

Request RestCall::read_request(std::string_view body) const {
  if (method != Method::infer) return read_generation(body, environment_.memory);
  size_t length = body.size();
  if (const auto& text = head_.json_length) {
    const char* end = text->data() + text->size();
    if (std::from_chars(text->data(), end, length) != std::from_chars_result{end, {}} || length > body.size())
      throw Refusal(std::string(json_length_header) + " is not a length within the body");
  }
  return read_inference(body.substr(0, length), body.substr(length), environment_.memory);
}

void RestCall::send(json description) {
  deliver_(method == Method::metrics ? whole(std::move(description.get_ref<std::string&>()),
                                             "text/plain; version=0.0.4; charset=utf-8")
                                     : whole(to_text(description)));
}

void RestCall::send(Response response) {
  // Events are short, and must stay in order.
  if (can_stream) return deliver_(reply_for(response));
  const auto held = std::make_shared<Response>(std::move(response));
  environment_.convert(size_of(*held), [this, self = shared_from_this(), held] {
    try {
      deliver_(reply_for(*held));
    } catch (const std::exception&) {
      send(Refusal::current());
    }
  });
}

Reply RestCall::reply_for(Response& response) {
  json fields{{"model_name", model}, {"model_version", statistics->version}};
  if (id) fields["id"] = *id;
  is_streaming_ = can_stream;
  if (can_stream) return event(write_generation(fields, response), response.is_last);
  if (method == Method::generate) return whole(write_generation(fields, response));

  Reply reply = whole(write_inference(fields, response));
  for (auto& [tensor, form] : response.outputs)
    if (form == Form::bytes && !tensor.data.empty()) reply.body.push_back(std::move(tensor.data));
  if (reply.body.size() > 1)
    reply.headers = {{"Content-Type", "application/octet-stream"},
                     {json_length_header, std::to_string(reply.body.front().size())}};
  reply.memory = std::move(response.memory);
  return reply;
}

void RestCall::send(const Refusal& refusal) {
  const std::string text = to_text({{"error", refusal.what()}});
  if (is_streaming_) return deliver_(event(text, true));
  Reply reply = whole(text);
  reply.status = refusal.status;
  if (refusal.status == Status::too_many_requests) reply.headers.emplace_back("Retry-After", "1");
  if (refusal.status == Status::method_not_allowed)
    reply.headers.emplace_back("Allow", must_be_post_ ? "POST" : "GET, HEAD");
  deliver_(std::move(reply));
}

}  // namespace kiln::server
