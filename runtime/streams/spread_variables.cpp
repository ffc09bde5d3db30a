#include "kiln/runtime/streams/spread_variables.h"

#include <algorithm>

#include "kiln/exec_format/container.h"

namespace kiln::loader {
namespace {

/// Stages have three channels each.
constexpr int variable_channel = 3 * exec_format::most_stages;

Message message(int rank, std::span<const std::byte> bytes) {
  return {rank, variable_channel, {const_cast<std::byte*>(bytes.data()), bytes.size()}};
}

}  // namespace

const std::byte* SpreadVariables::read(size_t index) {
  const bool is_elsewhere = devices_.has_stages_on_ranks() && description(index).device() >= 0;
  if (!is_elsewhere && !description(index).is_partitioned()) return own(index);
  const std::byte* data = nullptr;
  devices_.together([&] {
    if (is_elsewhere) fetch_from_device(index);
    data = description(index).is_partitioned() ? gather_parts(index) : own(index);
  });
  return data;
}

void SpreadVariables::write(size_t index, std::span<const std::byte> bytes) {
  for (size_t replica = devices_.first_replica(); Variables& own : devices_.variables()) {
    const size_t size = own.bytes(index);
    const size_t start = description(index).is_partitioned() ? std::min(replica++ * size, bytes.size()) : 0;
    own.set(index, bytes.subspan(start, std::min(size, bytes.size() - start)));
  }
}

void SpreadVariables::forget_copies() {
  for (std::unique_ptr<Buffer>& copy : gathered_) copy.reset();
  for (Variables& replica : devices_.variables()) replica.spill_file().forget_views();
}

void SpreadVariables::fetch_from_device(size_t index) {
  const int rank = devices_.rank(), replica = devices_.first_replica(),
            owner = devices_.rank_of(replica, description(index).device());
  Variables& own = devices_.variables().front();
  if (rank == owner) {
    for (int other = 0; other < devices_.rank_count(); ++other)
      if (const Message sent = message(other, own.get(index));
          other != rank && devices_.hosts(other, replica))
        devices_.exchange(rank, 0, {&sent, 1}, {});
    return;
  }
  Buffer room(devices_.allocator());
  room.resize(own.bytes(index));
  const Message received = message(owner, room.bytes());
  devices_.exchange(rank, 0, {}, {&received, 1});
  own.set(index, room.bytes());
}

const std::byte* SpreadVariables::gather_parts(size_t index) {
  const int first = devices_.first_replica(), device = devices_.rank() - devices_.rank_of(first, 0);
  const size_t size = devices_.variables().front().bytes(index);
  if (!gathered_[index]) gathered_[index] = std::make_unique<Buffer>(devices_.allocator());
  gathered_[index]->resize(size * devices_.replicas());
  const std::span<std::byte> whole = gathered_[index]->bytes();
  for (int replica = 0; replica < devices_.replicas(); ++replica) {
    const std::span<std::byte> part = whole.subspan(replica * size, size);
    if (devices_.hosts(devices_.rank(), replica)) {
      std::ranges::copy(devices_.variables()[replica - first].get(index), part.begin());
      continue;
    }
    // Every rank takes its pairs in ascending order, so none waits in a circle.
    const int peer = devices_.rank_of(replica, device);
    const Message sent = message(peer, devices_.variables().front().get(index)),
                  received = message(peer, part);
    devices_.exchange(devices_.rank(), 0, {&sent, 1}, {&received, 1});
  }
  return whole.data();
}

}  // namespace kiln::loader
