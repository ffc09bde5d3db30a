#include "kiln/runtime/execute/exchange.h"

#include <algorithm>

#include "kiln/exec_format/fields.h"

namespace kiln::loader {

void Exchange::run(const Memory& memory, const Frame* frame, Ports& ports) {
  const auto size = static_cast<int>(description_.group_size()),
             stride = static_cast<int>(description_.group_stride());
  const int position = replica_ / stride % size;
  const auto add = [&](std::byte* from, std::byte* to, size_t bytes) {
    for (int member = 0; member < size; ++member) {
      const int peer = replica_ + (member - position) * stride;
      std::byte* piece = description_.scatters() ? from + member * bytes : from;
      if (member == position) {
        std::copy_n(piece, bytes, to + member * bytes);
        continue;
      }
      sends_.push_back({peer, 0, {piece, bytes}});
      receives_.push_back({peer, 0, {to + member * bytes, bytes}});
    }
  };
  sends_.clear();
  receives_.clear();
  for (const fb::ExchangePart* part : exec_format::or_empty(description_.parts())) {
    const size_t bytes = memory.size(part->bytes());
    add(memory.fetch(part->from(), array_bytes(description_.scatters() ? size : 1, bytes), frame),
        memory.locate(part->to(), array_bytes(size, bytes), frame), bytes);
  }
  if (sends_.empty()) add(nullptr, nullptr, 0);  // a barrier
  ports.exchange(sends_, receives_);
  for (const fb::ExchangePart* part : exec_format::or_empty(description_.parts()))
    memory.publish(part->to(), size * memory.size(part->bytes()), frame);
}

}  // namespace kiln::loader
