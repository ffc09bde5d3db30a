#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "kiln/server/http/rest_call.h"
#include "kiln/server/net/places.h"

namespace kiln::server {

class Connection;

/// What the HTTP connections share. Only their thread touches it, apart from what is atomic.
struct Connections {
  Environment& environment;
  Service& service;
  Places places;
  std::list<std::shared_ptr<Connection>> all;  ///< In the order in which they last fell idle.
  std::atomic<int> busy = 0;
};

/// One client's socket. It goes round these states, each of which has a deadline:
///
///     idle -> reading_header -> waiting (for a place) -> reading_body -> serving -> idle, or lingering
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Socket = boost::asio::ip::tcp::socket;

  Connection(Connections& shared, Socket socket);

  void start();
  /// Ends whatever has outlasted its deadline.
  void check(Clock::time_point now);
  bool has_place() const { return ticket_.has_place(); }
  void close();

 private:
  enum class State { idle, reading_header, waiting, reading_body, serving, lingering, closed };
  using Error = boost::system::error_code;

  void enter(State state, Clock::duration time_allowed);
  Clock::duration transfer_time() const;

  void await_request();
  void watch();
  void on_readable();
  void read_header();
  void on_header(const Error& error);
  void make_call();
  void begin_body();
  void read_body();
  void refuse_unread(const Refusal& refusal);
  void on_read_error(const Error& error);

  void deliver(Reply reply);
  std::string head_of(const Reply& reply, size_t bytes) const;
  void write();
  void end_exchange();
  void linger();

  Connections& shared_;
  Socket socket_;
  std::string peer_;
  std::list<std::shared_ptr<Connection>>::iterator position_;
  State state_ = State::idle;
  Clock::time_point deadline_;
  bool is_watching_ = false;
  boost::beast::flat_buffer buffer_;

  // These are about the request under way.
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;
  Claim for_body_;
  Places::Ticket ticket_;
  std::shared_ptr<RestCall> call_;
  std::deque<Reply> outbox_;  // The first is being written.
  bool keeps_alive_ = false, has_sent_head_ = false;
};

}  // namespace kiln::server
