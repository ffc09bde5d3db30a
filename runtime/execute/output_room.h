#pragma once

#include <cstddef>
#include <span>

namespace kiln::loader {

/// Gives memory to an output whose size only the run finds out, which saves its owner a copy.
class OutputRoom {
 public:
  /// At least that many bytes. An output may ask again, and then has no use for what it got before.
  virtual std::span<std::byte> room_for(size_t output, size_t bytes) = 0;

 protected:
  ~OutputRoom() = default;
};

}  // namespace kiln::loader
