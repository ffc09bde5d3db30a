#pragma once

#include <unordered_map>

#include "kiln/exec_format/writer.h"
#include "kiln/ir/data/array.h"

namespace kiln {

/// Lays constants out in one segment in order of first use, which is the order that kernels prefetch in.
class WeightSegment {
 public:
  explicit WeightSegment(bool is_remote) : is_remote_(is_remote) {}

  bool is_used() const { return !layout_.empty(); }
  /// Whether it has the constant already, or would stay within `room` bytes, or has nothing else.
  bool can_hold(const Literal& literal, uint64_t room) const {
    return offsets_.contains(literal) || !is_used() || bytes_ + literal.type().bytes().constant() < room;
  }
  uint64_t offset_of(const Literal& literal);
  /// Makes each constant only as it is written.
  exec_format::SegmentSource source() const;

 private:
  bool is_remote_;
  std::unordered_map<Literal, uint64_t> offsets_;
  std::vector<std::pair<Literal, uint64_t>> layout_;
  uint64_t bytes_ = 0;
};

}  // namespace kiln
