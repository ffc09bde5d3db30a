#include "kiln/runtime/memory/memory.h"

#include <algorithm>

#include "kiln/exec_format/container.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

const fb::Address& passed_as(const fb::Address& argument, const Frame& frame) {
  return *frame.call.arguments()->Get(argument.index());
}

[[noreturn]] void refuse_reach() {
  throw Failure(KILN_BAD_FILE, {"invalid executable: a copy reaches outside its buffer"});
}

}  // namespace

size_t array_bytes(size_t count, size_t item_bytes) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) refuse_reach();
  return bytes;
}

size_t Memory::tensor_bytes(fb::ElementType type, const flatbuffers::Vector<uint32_t>& shape) const {
  size_t bytes = kiln_dtype_size(static_cast<kiln_dtype>(type));
  for (const uint32_t axis : shape) bytes *= size(axis);
  return bytes;
}

size_t Memory::size(uint32_t expression) const {
  if (value(expression) < 0) refuse({"the inputs are too small for this model: a size in it is negative"});
  return value(expression);
}

bool Memory::is_late(const fb::Address& address) const {
  return address.space() == fb::Space::Pool || address.space() == fb::Space::Argument ||
         (address.space() == fb::Space::Output && dimensions_.output(address.index()).is_late) ||
         is_late(address.offset());
}

Region Memory::region(const fb::Address& address, const Frame* frame) const {
  Region found{address.space(), address.index()};
  std::span<const std::byte>& whole = found.whole;
  switch (address.space()) {
    case fb::Space::Input: whole = call_.input_bytes[address.index()]; break;
    case fb::Space::Output: whole = call_.output_bytes[address.index()]; break;
    case fb::Space::Arena: whole = workspace_.arena(); break;
    case fb::Space::Remote: refuse_reach();
    case fb::Space::Segment:
      if (executable_.description().segments()->Get(address.index())->is_remote()) refuse_reach();
      whole = executable_.segment(address.index());
      break;
    case fb::Space::Variable: whole = workspace_.variables().storage(address.index()); break;
    case fb::Space::Replica: whole = std::as_bytes(std::span(&workspace_.replica(), 1)); break;
    case fb::Space::Pool: whole = workspace_.pool(address.index()).bytes(); break;
    case fb::Space::Argument: found = region(passed_as(address, *frame), frame->caller); break;
  }
  // A view of an empty tensor may start past the end, and is never read.
  found.offset += std::min<uint64_t>(value(address.offset()), whole.size() - found.offset);
  return found;
}

std::byte* Memory::locate(const fb::Address& address, size_t bytes, const Frame* frame) const {
  const Region found = region(address, frame);
  if (bytes > found.whole.size() - found.offset) refuse_reach();
  return const_cast<std::byte*>(found.whole.data()) + found.offset;
}

std::byte* Memory::fetch(const fb::Address& address, size_t bytes, const Frame* frame) const {
  std::byte* start = locate(address, bytes, frame);
  if (!queue()) return start;
  const fb::Space space = region(address, frame).space;
  if (space == fb::Space::Input || space == fb::Space::Segment || space == fb::Space::Replica) return start;
  queue()->download(on_gpu(address, bytes, frame), start);
  queue()->wait();
  return start;
}

void Memory::publish(const fb::Address& address, size_t bytes, const Frame* frame) const {
  if (queue()) queue()->upload({locate(address, bytes, frame), bytes}, on_gpu(address, bytes, frame));
}

GpuSpan Memory::on_gpu(const fb::Address& address, size_t bytes, const Frame* frame) const {
  GpuSpan span = on_gpu(region(address, frame));
  span.bytes = std::min<uint64_t>(span.bytes, bytes);
  return span;
}

GpuSpan Memory::on_gpu(const Region& region) const {
  return {&mirror_of(region), region.offset, region.whole.size() - region.offset};
}

const GpuMemory& Memory::mirror_of(const Region& region) const {
  const size_t size = region.whole.size(), inputs = call_.input_bytes.size();
  call_mirrors_.resize(inputs + call_.output_bytes.size());
  switch (region.space) {
    case fb::Space::Input: return workspace_.fit(call_mirrors_[region.index], size);
    case fb::Space::Output: return workspace_.fit(call_mirrors_[inputs + region.index], size);
    case fb::Space::Arena: return workspace_.gpu_arena();
    case fb::Space::Pool: return workspace_.gpu_pool(region.index);
    case fb::Space::Segment: return executable_.gpu()->segment(region.index);
    case fb::Space::Variable: return workspace_.variables().on_gpu(region.index);
    default: refuse_reach();
  }
}

RemotePlace Memory::locate_remote(const fb::Address& address, const Frame* frame) const {
  RemotePlace place{address.space(), address.index()};
  if (address.space() == fb::Space::Argument)
    place = locate_remote(passed_as(address, *frame), frame->caller);
  place.offset += size(address.offset());
  return place;
}

void Memory::read(const RemotePlace& from, std::span<std::byte> into) const {
  if (from.space == fb::Space::Remote)
    return workspace_.variables().spill_file().read(from.index, from.offset, into);
  if (from.space != fb::Space::Segment ||
      !exec_format::fits(from.offset, into.size(), executable_.segment(from.index).size()))
    refuse_reach();
  executable_.read(from.index, from.offset, into);
}

void Memory::write(const RemotePlace& to, std::span<const std::byte> bytes) const {
  if (to.space != fb::Space::Remote) refuse_reach();
  workspace_.variables().spill_file().write(to.index, to.offset, bytes);
}

void Memory::reserve(const fb::Reserve& step, const Frame* frame) const {
  const fb::Address* address = step.buffer();
  for (; address->space() == fb::Space::Argument; frame = frame->caller)
    address = &passed_as(*address, *frame);
  if (address->space() == fb::Space::Pool) workspace_.pool(address->index()).grow(size(step.bytes()));
  if (address->space() == fb::Space::Output && dimensions_.output(address->index()).is_late)
    call_.reserve_output(address->index(), size(step.bytes()));
}

}  // namespace kiln::loader
