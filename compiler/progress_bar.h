#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// Draws on standard error, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(std::string_view activity, double fraction);
  void clear();

 private:
  std::string shown_;
};

}  // namespace kiln
