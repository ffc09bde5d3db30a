// The REST calls of the Open Inference Protocol.
#include "routes.h"

#include <httplib.h>

#include <charconv>

#include "protocol.h"
#include "refusal.h"

namespace server {
namespace {

using httplib::ContentReader;
using httplib::Request;
using httplib::Response;
using nlohmann::json;

const std::string model_path = "/v2/models/([^/]+)(?:/versions/([^/]+))?";
constexpr const char* header_length = "Inference-Header-Content-Length";

void reply(Response& response, const json& body) { response.set_content(to_text(body), "application/json"); }

void reply_error(Response& response, Status status, const std::string& message) {
  response.status = static_cast<int>(status);
  if (status == Status::too_many_requests) response.set_header("Retry-After", "1");
  reply(response, {{"error", message}});
}

Status status_of(kiln_status status) {
  // A step fails on what it is given, such as an index that is out of range.
  if (status == KILN_INVALID_ARGUMENT || status == KILN_RUN_FAILED) return Status::bad_request;
  return status == KILN_OUT_OF_MEMORY ? Status::unavailable : Status::internal_error;
}

void reply_exception(const Request& /*request*/, Response& response,
                     const std::exception_ptr& exception) try {
  std::rethrow_exception(exception);
} catch (const Refusal& refusal) {
  reply_error(response, refusal.status, refusal.what());
} catch (const kiln::runtime::Error& error) {
  reply_error(response, status_of(error.status()), error.what());
} catch (const std::bad_alloc&) {
  reply_error(response, Status::unavailable, "out of memory");
} catch (const std::exception& error) {
  reply_error(response, Status::internal_error, error.what());
}

/// The library's own limit misses bodies that come in chunks or compressed. What is too much is still read,
/// so that the client hears the answer and the next request starts in the right place.
std::string read_body(const Request& request, const ContentReader& reader, size_t limit) {
  std::string body;
  size_t received = 0;
  const auto receive = [&](const char* data, size_t size) {
    received += size;
    if (received <= limit) body.append(data, size);
    return true;
  };
  if (request.is_multipart_form_data()) {
    reader([](const httplib::MultipartFormData&) { return true; }, receive);
    throw Refusal("expected JSON, not a form", Status::unsupported_media_type);
  }
  const bool has_body = request.has_header("Content-Length") || request.has_header("Transfer-Encoding");
  if (has_body && !reader(receive)) throw Refusal("the request's body cannot be read");
  if (const std::string coding = request.get_header_value("Content-Encoding");
      !coding.empty() && coding != "identity" && coding != "gzip" && coding != "deflate" && coding != "br")
    throw Refusal("the encoding '" + coding + "' is not supported", Status::unsupported_media_type);
  if (received > limit)
    throw Refusal("a request may have at most " + std::to_string(limit) + " bytes", Status::too_large);
  return body;
}

Message<std::string_view> split(const Request& request, std::string_view body) {
  if (!request.has_header(header_length)) return {body, {}};
  const std::string text = request.get_header_value(header_length);
  const char* end = text.data() + text.size();
  size_t length = 0;
  if (std::from_chars(text.data(), end, length) != std::from_chars_result{end, {}} || length > body.size())
    throw Refusal(std::string(header_length) + " is not a length within the body");
  return {body.substr(0, length), body.substr(length)};
}

void reply(Response& response, const Message<std::string>& message) {
  if (message.binary.empty()) return response.set_content(message.header, "application/json");
  response.set_header(header_length, std::to_string(message.header.size()));
  response.set_content(message.header + message.binary, "application/octet-stream");
}

/// For a path of `model_path`.
Target target_of(Models& models, const Request& request) {
  const std::string name = request.matches[1];
  if (!models.contains(name)) throw Refusal("there is no model '" + name + "'", Status::not_found);
  return {name, models.at(name),
          request.matches[2].matched ? std::optional(request.matches[2].str()) : std::nullopt};
}

/// Throws a Refusal unless the target takes new requests.
std::shared_ptr<Version> version_of(const Target& target) {
  std::shared_ptr<Version> version = target.model.current();
  target.expect(*version);
  return version;
}

}  // namespace

void add_routes(httplib::Server& http, Models& models, size_t most_request_bytes) {
  http.Get("/v2", [](const Request&, Response& response) { reply(response, server_metadata()); });
  http.Get("/v2/health/live",
           [](const Request&, Response& response) { reply(response, json{{"live", true}}); });
  http.Get("/v2/health/ready", [&models](const Request&, Response& response) {
    for (auto& [name, model] : models) model.current();
    reply(response, json{{"ready", true}});
  });
  http.Get(model_path, [&models](const Request& request, Response& response) {
    const Target target = target_of(models, request);
    reply(response, model_metadata(target.name, *version_of(target)));
  });
  http.Get(model_path + "/ready", [&models](const Request& request, Response& response) {
    const Target target = target_of(models, request);
    version_of(target);
    reply(response, json{{"name", target.name}, {"ready", true}});
  });
  http.Post(model_path + "/infer", [&models, most_request_bytes](const Request& request, Response& response,
                                                                 const ContentReader& reader) {
    const std::string body = read_body(request, reader, most_request_bytes);
    const Target target = target_of(models, request);
    const Model::Ticket ticket(target.model);
    reply(response, infer(target, split(request, body)));
  });

  http.Get(model_path + "/infer", [](const Request&, Response& response) {
    response.set_header("Allow", "POST");
    reply_error(response, Status::method_not_allowed, "an inference request must be a POST");
  });

  // Without these, the library would keep the body of any other request, whatever its size.
  const auto refusing = [most_request_bytes](Status status) {
    return [=](const Request& request, Response& response, const ContentReader& reader) {
      read_body(request, reader, most_request_bytes);
      response.status = static_cast<int>(status);
    };
  };
  http.Post(".*", refusing(Status::not_found));
  http.Put(".*", refusing(Status::method_not_allowed));
  http.Patch(".*", refusing(Status::method_not_allowed));
  http.Delete(".*", refusing(Status::method_not_allowed));

  // The library would answer in Brotli at its best level, which takes far longer than a model.
  http.set_pre_routing_handler([](const Request& request, Response&) {
    const_cast<Request&>(request).headers.erase("Accept-Encoding");
    return httplib::Server::HandlerResponse::Unhandled;
  });
  http.set_exception_handler(reply_exception);
  http.set_error_handler([](const Request& request, Response& response) {
    if (response.body.empty())
      reply(response, json{{"error", "cannot answer " + request.method + " " + request.path}});
  });
}

}  // namespace server
