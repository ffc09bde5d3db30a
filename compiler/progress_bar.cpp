#include "kiln/compiler/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace kiln {

void ProgressBar::show(std::string_view activity, double fraction) {
  constexpr int width = 30;
  if (isatty(STDERR_FILENO) == 0) return;
  const std::string bar = fmt::format("[{:<{}}] {:3.0f}% {}", std::string(fraction * width, '#'), width,
                                      100 * fraction, activity);
  if (bar != shown_) fmt::print(stderr, "\r{}\033[K", shown_ = bar);
}

void ProgressBar::clear() {
  if (!shown_.empty()) std::fputs("\r\033[K", stderr);
  shown_.clear();
}

}  // namespace kiln
