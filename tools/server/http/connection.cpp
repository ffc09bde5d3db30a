#include "kiln/server/http/connection.h"

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/read.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kiln/server/net/decompress.h"
#include "kiln/server/net/front_end.h"

namespace kiln::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;

constexpr size_t longest_header = 32 << 10, read_piece = 64 << 10, first_piece = 4 << 10;
/// While a call is with the service, its deadline is the service's to keep.
constexpr std::chrono::years no_deadline{1};

}  // namespace

Connection::Connection(Connections& shared, Socket socket)
    : shared_(shared), socket_(std::move(socket)), buffer_(read_piece), for_body_(shared.environment.memory) {
  Error ignored;
  const auto peer = socket_.remote_endpoint(ignored);
  peer_ = fmt::format("{}:{}", peer.address().to_string(), peer.port());
}

void Connection::start() {
  position_ = shared_.all.insert(shared_.all.end(), shared_from_this());
  ++shared_.environment.monitor.http_connections;
  await_request();
}

void Connection::enter(State state, Clock::duration time_allowed) {
  const auto is_busy = [](State each) { return each > State::idle && each < State::lingering; };
  shared_.busy += is_busy(state) - is_busy(state_);
  state_ = state;
  deadline_ = Clock::now() + time_allowed;
}

Clock::duration Connection::transfer_time() const {
  return from_seconds(shared_.environment.settings.transfer_timeout);
}

void Connection::check(Clock::time_point now) {
  const bool is_reading = state_ == State::reading_header || state_ == State::reading_body;
  const bool is_stopping = shared_.environment.phase != Phase::serving;
  if (is_stopping && is_reading) deadline_ = std::min(deadline_, now + last_chance);
  if (now < deadline_ && !(state_ == State::waiting && shared_.environment.phase == Phase::cancelling))
    return;
  if (state_ == State::serving) shared_.environment.note_dropped_answer("http", peer_);
  if (!is_reading && state_ != State::waiting) return close();
  refuse_unread(is_stopping  ? Refusal::stopping()
                : is_reading ? Refusal::too_slow()
                             : Refusal::timed_out("behind other connections"));
}

void Connection::close() {
  if (state_ == State::closed) return;
  const auto self = shared_from_this();
  const bool is_with_service = state_ == State::serving;
  enter(State::closed, {});
  if (const auto call = std::exchange(call_, nullptr); call && is_with_service)
    call->abandon();
  else if (call)
    shared_.service.refuse(*call, Refusal::client_gone());
  ticket_.leave();
  socket_ = Socket(socket_.get_executor());
  shared_.all.erase(position_);
  --shared_.environment.monitor.http_connections;
}

// ---- Reading

void Connection::await_request() {
  enter(State::idle, idle_timeout);
  shared_.all.splice(shared_.all.end(), shared_.all, position_);
  parser_.reset();
  if (buffer_.size() > 0) return read_header();
  buffer_.shrink_to_fit();
  watch();
}

/// Waits, with no buffer, for the client's next request or for its going away.
void Connection::watch() {
  if (std::exchange(is_watching_, true)) return;
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](const Error&) { self->on_readable(); });
}

void Connection::on_readable() {
  is_watching_ = false;
  if (state_ != State::idle && state_ != State::serving) return;
  char next = 0;
  const ssize_t count = recv(socket_.native_handle(), &next, 1, MSG_PEEK | MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return watch();
  if (count <= 0) return close();
  if (state_ == State::idle) read_header();
}

void Connection::read_header() {
  enter(State::reading_header, transfer_time());
  parser_.emplace();
  parser_->header_limit(longest_header);
  parser_->body_limit(UINT64_MAX);  // It is checked here, so that the refusal knows its call.
  buffer_.reserve(first_piece);
  http::async_read_header(
      socket_, buffer_, *parser_,
      [self = shared_from_this()](const Error& error, size_t) { self->on_header(error); });
}

void Connection::on_header(const Error& error) try {
  if (state_ != State::reading_header) return;
  if (error) return on_read_error(error);
  make_call();
  if (parser_->get().count(http::field::transfer_encoding) > 0 && !parser_->chunked())
    throw Refusal("the only transfer encoding that is supported is 'chunked'");
  expect_request_within(shared_.environment.settings.most_request_bytes,
                        parser_->content_length().value_or(0));
  if (is_probe(call_->method) && parser_->is_done()) return read_body();
  const Clock::duration time_left = deadline_ - Clock::now();
  enter(State::waiting, from_seconds(shared_.environment.settings.timeout));
  ticket_.queue(shared_.places, [this, time_left] {
    enter(State::reading_body, time_left);
    begin_body();
  });
} catch (const std::exception&) {
  refuse_unread(Refusal::current());
}

void Connection::make_call() {
  const auto& request = parser_->get();
  const auto text_of = [](boost::beast::string_view view) { return std::string(view.data(), view.size()); };
  RequestHead head{.verb = text_of(request.method_string()),
                   .target = text_of(request.target()),
                   .content_type = text_of(request[http::field::content_type]),
                   .content_encoding = text_of(request[http::field::content_encoding]),
                   .is_from_web_page = request.count(http::field::origin) > 0};
  if (const auto length = request.find(json_length_header); length != request.end())
    head.json_length = text_of(length->value());
  keeps_alive_ = request.keep_alive();
  has_sent_head_ = false;
  const auto deliver_later = [self = shared_from_this(), executor = socket_.get_executor()](Reply reply) {
    asio::post(executor, [self, reply = std::move(reply)]() mutable { self->deliver(std::move(reply)); });
  };
  call_ =
      std::make_shared<RestCall>(shared_.environment, shared_.service, peer_, std::move(head), deliver_later);
}

void Connection::begin_body() {
  if (!parser_->is_done())
    buffer_.reserve(
        std::clamp<size_t>(parser_->content_length().value_or(read_piece), first_piece, read_piece));
  parser_->eager(true);
  if (parser_->is_done() || !boost::beast::iequals(parser_->get()[http::field::expect], "100-continue"))
    return read_body();
  constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
  // Only a client that has not read its earlier answers can have no room for it.
  if (::send(socket_.native_handle(), go_on.data(), go_on.size(), MSG_DONTWAIT) != std::ssize(go_on))
    return close();
  read_body();
}

void Connection::read_body() try {
  std::string& body = parser_->get().body();
  expect_request_within(shared_.environment.settings.most_request_bytes, body.size());
  for_body_.raise_to(parser_->chunked() ? body.capacity() : body.size(), for_request);
  if (parser_->is_done()) {
    enter(State::serving, no_deadline);
    call_->serve(std::move(body), std::exchange(for_body_, Claim(shared_.environment.memory)));
    return watch();
  }
  http::async_read_some(socket_, buffer_, *parser_, [self = shared_from_this()](const Error& error, size_t) {
    if (self->state_ == State::reading_body) error ? self->on_read_error(error) : self->read_body();
  });
} catch (const std::exception&) {
  refuse_unread(Refusal::current());
}

void Connection::on_read_error(const Error& error) {
  const bool is_malformed = error.category() == Error(http::error::bad_method).category() &&
                            error != http::error::end_of_stream && error != http::error::partial_message;
  is_malformed ? refuse_unread(Refusal("the request is not valid HTTP: " + error.message())) : close();
}

/// The rest of the request is never parsed, so the connection cannot take another. A read may still be under
/// way, so the parser and the buffer stay.
void Connection::refuse_unread(const Refusal& refusal) {
  if (!call_) make_call();
  keeps_alive_ = false;
  enter(State::serving, no_deadline);
  std::string().swap(parser_->get().body());
  for_body_ = Claim(shared_.environment.memory);
  ticket_.leave();
  shared_.service.refuse(*call_, refusal);
}

// ---- Writing

void Connection::deliver(Reply reply) {
  if (state_ != State::serving) return;
  // HTTP/1.0 has no chunks, so its stream ends with the connection.
  const bool is_chunk = reply.is_event && parser_->get().version() >= 11;
  if ((reply.is_event && !is_chunk) || shared_.environment.phase != Phase::serving) keeps_alive_ = false;
  size_t bytes = 0;
  for (const std::string& piece : reply.body) bytes += piece.size();
  std::string before = std::exchange(has_sent_head_, true) ? "" : head_of(reply, bytes);
  if (parser_->get().method() == http::verb::head) reply.body.clear();
  if (is_chunk) {
    before += fmt::format("{:x}\r\n", bytes);
    reply.body.emplace_back(reply.is_last ? "\r\n0\r\n\r\n" : "\r\n");
  }
  reply.body.insert(reply.body.begin(), std::move(before));
  outbox_.push_back(std::move(reply));
  if (outbox_.size() == 1) write();
}

std::string Connection::head_of(const Reply& reply, size_t bytes) const {
  const auto number = static_cast<unsigned>(reply.status);
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", number,
                                 std::string(http::obsolete_reason(http::int_to_status(number))),
                                 keeps_alive_ ? "keep-alive" : "close");
  for (const auto& [name, value] : reply.headers) head += fmt::format("{}: {}\r\n", name, value);
  if (!reply.is_event)
    head += fmt::format("Content-Length: {}\r\n", bytes);
  else if (parser_->get().version() >= 11)
    head += "Transfer-Encoding: chunked\r\n";
  return head + "\r\n";
}

void Connection::write() {
  enter(State::serving, transfer_time());
  std::vector<asio::const_buffer> pieces;
  for (const std::string& piece : outbox_.front().body) pieces.push_back(asio::buffer(piece));
  const auto all_at_once = [](const Error& error, size_t) { return error ? 0 : SIZE_MAX; };
  asio::async_write(socket_, pieces, all_at_once,
                    [this, self = shared_from_this()](const Error& error, size_t) {
                      if (error || state_ != State::serving) return close();
                      const bool was_last = outbox_.front().is_last;
                      outbox_.pop_front();
                      if (was_last) return end_exchange();
                      outbox_.empty() ? enter(State::serving, no_deadline) : write();
                    });
}

void Connection::end_exchange() {
  call_.reset();
  ticket_.leave();
  if (keeps_alive_) return await_request();
  enter(State::lingering, transfer_time());
  ::shutdown(socket_.native_handle(), SHUT_WR);
  linger();
}

/// Closing a socket that has unread data resets it, and the client would then lose the answer.
void Connection::linger() {
  static std::array<char, read_piece> discarded;
  socket_.async_read_some(asio::buffer(discarded), [self = shared_from_this()](const Error& error, size_t) {
    error ? self->close() : self->linger();
  });
}

}  // namespace kiln::server
