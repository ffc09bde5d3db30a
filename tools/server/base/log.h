#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "kiln/server/base/json.h"

namespace kiln::server {

enum class Level { info, warning, error };

/// One JSON object to a line, on standard error. A thread of its own writes them, so a reader that falls
/// behind holds up no request. It loses lines instead, and is told how many.
class Log {
 public:
  void write(Level level, const char* event, const json& fields = json::object());

  /// Lines are held back until this is called, so that the server's address is the first that it prints.
  void start();
  /// Waits until all has been written, but not for long.
  void flush();

 private:
  /// The writer may be stuck in a full pipe, and so may outlive the log.
  struct Backlog {
    [[noreturn]] void write_for_ever();

    std::mutex mutex;
    std::condition_variable has_changed;
    std::string lines;
    size_t lost_lines = 0;
    bool is_writing = false;
  };

  const std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

}  // namespace kiln::server
