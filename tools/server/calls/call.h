#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "kiln/server/calls/environment.h"
#include "kiln/server/calls/messages.h"

namespace kiln::server {

enum class Method {
  unknown,
  live,
  ready,
  metrics,
  server_metadata,
  model_ready,
  model_metadata,
  model_config,
  statistics,
  index,
  load,
  unload,
  infer,
  generate,
  generate_stream,
};

/// Operators ask these of a server that is in trouble, so they never wait behind other calls.
constexpr bool is_probe(Method method) {
  return method == Method::live || method == Method::ready || method == Method::model_ready ||
         method == Method::metrics;
}

constexpr bool runs_model(Method method) { return method >= Method::infer; }

/// One request from a client, and the way back to it. Each protocol derives its own. A call ends once: the
/// first last answer or refusal is counted, logged and sent, in that order, and any later one is dropped.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Environment& environment, const char* protocol, std::string peer);
  virtual ~Call() = default;

  void answer(json description);
  void answer(Response response);
  void refuse(const Refusal& refusal);

  /// Refuses the call if `work` throws.
  template <class Work>
  void attempt(const Work& work) try {
    work();
  } catch (const std::exception&) {
    refuse(Refusal::current());
  }

  /// Says that the client has gone. Whoever has the call will notice, and refuse it.
  void abandon() { is_abandoned_ = true; }
  bool is_abandoned() const { return is_abandoned_; }

  Method method = Method::unknown;
  std::string model, version;  ///< As the client gave them. The version may be empty.
  std::optional<std::string> id;
  bool can_stream = false;                 ///< Whether it can take several responses.
  std::shared_ptr<Statistics> statistics;  ///< Of the version that serves it, once that is known.

 protected:
  /// Any thread may call these.
  virtual void send(json description) = 0;
  virtual void send(Response response) = 0;
  virtual void send(const Refusal& refusal) = 0;

  Environment& environment_;

 private:
  /// False if it has ended before.
  bool end(Status status, const char* error = nullptr);

  const char* const protocol_;
  const std::string peer_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> is_abandoned_ = false, has_ended_ = false;
};

}  // namespace kiln::server
