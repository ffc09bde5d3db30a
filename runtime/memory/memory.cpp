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

size_t Memory::size(uint32_t expression) const {
  if (value(expression) < 0) refuse({"the inputs are too small for this model: a size in it is negative"});
  return value(expression);
}

bool Memory::is_late(const fb::Address& address) const {
  return address.space() == fb::Space::Pool || address.space() == fb::Space::Argument ||
         (address.space() == fb::Space::Output && dimensions_.output(address.index()).is_late) ||
         is_late(address.offset());
}

/// From the address to the end of the buffer that it lies in.
std::span<const std::byte> Memory::region(const fb::Address& address, const Frame* frame) const {
  std::span<const std::byte> whole;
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
    case fb::Space::Argument: whole = region(passed_as(address, *frame), frame->caller); break;
  }
  // A view of an empty tensor may start past the end, and is never read.
  return whole.subspan(std::min<uint64_t>(value(address.offset()), whole.size()));
}

std::byte* Memory::locate(const fb::Address& address, size_t bytes, const Frame* frame) const {
  const std::span<const std::byte> within = region(address, frame);
  if (bytes > within.size()) refuse_reach();
  return const_cast<std::byte*>(within.data());
}

std::byte* Memory::locate_array(const fb::Address& address, size_t count, size_t item_bytes,
                                const Frame* frame) const {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) refuse_reach();
  return locate(address, bytes, frame);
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
