#include "kiln/lowering/weights.h"

#include <array>
#include <future>

#include "kiln/exec_format/container.h"
#include "kiln/scheduler/plan.h"

namespace kiln {

namespace {

/// Other threads follow the next few recipes, but never hold more than this.
constexpr size_t most_ahead = 4;
constexpr uint64_t most_bytes_ahead = 64 << 20;

void write_constants(const std::vector<std::pair<Literal, uint64_t>>& layout,
                     const exec_format::Append& append) {
  static constexpr std::array<std::byte, exec_format::remote_block_bytes> padding{};
  const auto end_of = [&](size_t i) { return layout[i].second + layout[i].first.type().bytes().constant(); };
  std::vector<std::future<Array>> arrays;
  uint64_t written = 0;
  for (size_t i = 0; i < layout.size(); ++i) {
    for (size_t next = arrays.size(); next < layout.size(); ++next) {
      if (next > i && (next - i > most_ahead || end_of(next) - written > most_bytes_ahead)) break;
      const Literal& literal = layout[next].first;
      arrays.push_back(std::async(literal.recipe_depth() > 0 ? std::launch::async : std::launch::deferred,
                                  &Literal::array, literal));
    }
    append(std::span(padding).first(layout[i].second - written));
    append(arrays[i].get().bytes());
    written = end_of(i);
  }
}

}  // namespace

uint64_t WeightSegment::offset_of(const Literal& literal) {
  const uint64_t bytes = literal.type().bytes().constant(), block = exec_format::remote_block_bytes;
  // A remote weight that starts a block is read straight into its place.
  const uint64_t alignment = is_remote_ && bytes >= 4 * block ? block : buffer_alignment;
  const auto [found, is_new] = offsets_.try_emplace(literal, exec_format::align_up(bytes_, alignment));
  if (is_new) {
    layout_.emplace_back(*found);
    bytes_ = found->second + bytes;
  }
  return found->second;
}

exec_format::SegmentSource WeightSegment::source() const {
  return {bytes_, [layout = layout_](const exec_format::Append& append) { write_constants(layout, append); },
          is_remote_};
}

}  // namespace kiln
