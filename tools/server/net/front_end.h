#pragma once

#include <chrono>

namespace kiln::server {

/// How often a front end looks for what has outlasted its deadline.
inline constexpr std::chrono::milliseconds deadline_interval{50};
/// How long a request that is still arriving may take once the server is stopping.
inline constexpr std::chrono::seconds last_chance{1};
/// Longer than the ten minutes for which some load balancers keep a connection, so that they close it first.
inline constexpr std::chrono::minutes idle_timeout{11};

/// One protocol's side of the server. Each has one thread, which never waits for a client or a model. It
/// lives as long as the process.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  /// Takes a socket that has just been accepted.
  virtual void adopt(int socket) = 0;
  /// Whether a request is being read, served or answered.
  virtual bool is_busy() const = 0;
};

}  // namespace kiln::server
