#include "kiln/server/base/log.h"

#include <fmt/chrono.h>

#include <array>
#include <cstdio>
#include <thread>
#include <utility>

namespace kiln::server {
namespace {

constexpr size_t longest_backlog = 4 << 20, longest_text = 1000;

std::string time_text() {
  using namespace std::chrono;
  const auto now = system_clock::now();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(system_clock::to_time_t(now)),
                     duration_cast<milliseconds>(now.time_since_epoch()).count() % 1000);
}

/// It is all printable ASCII, so that no client can start a line, or steer a terminal that shows it.
std::string line_of(Level level, const char* event, const json& fields) {
  constexpr std::array levels{"info", "warning", "error"};
  std::string line = fmt::format(R"({{"time":"{}","level":"{}","event":"{}")", time_text(),
                                 levels[static_cast<size_t>(level)], event);
  for (const auto& [key, value] : fields.items()) {
    const json cut =
        value.is_string() ? json(value.get_ref<const std::string&>().substr(0, longest_text)) : value;
    line += fmt::format(R"(,"{}":{})", key, to_text(cut, /*only_ascii=*/true));
  }
  return line + "}\n";
}

}  // namespace

void Log::write(Level level, const char* event, const json& fields) {
  const std::string line = line_of(level, event, fields);
  const std::scoped_lock lock(backlog_->mutex);
  if (backlog_->lines.size() > longest_backlog)
    ++backlog_->lost_lines;
  else
    backlog_->lines += line;
  backlog_->has_changed.notify_all();
}

void Log::start() { std::thread(&Backlog::write_for_ever, backlog_).detach(); }

void Log::flush() {
  std::unique_lock lock(backlog_->mutex);
  backlog_->has_changed.wait_for(lock, std::chrono::milliseconds(500),
                                 [&] { return backlog_->lines.empty() && !backlog_->is_writing; });
}

void Log::Backlog::write_for_ever() {
  std::unique_lock lock(mutex);
  while (true) {
    has_changed.wait(lock, [&] { return !lines.empty(); });
    std::string taken = std::exchange(lines, {});
    if (lost_lines > 0)
      taken += line_of(Level::warning, "lines_lost", {{"count", std::exchange(lost_lines, 0)}});
    is_writing = true;
    lock.unlock();
    std::fputs(taken.c_str(), stderr);
    lock.lock();
    is_writing = false;
    has_changed.notify_all();
  }
}

}  // namespace kiln::server
