#include "kiln/os/bus_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace kiln {
namespace {

using Slot = BusGuard::Slot;

std::atomic<Slot*> first_slot = nullptr;
struct sigaction previous_action;

bool replace_with_zeros(const void* address) {
  for (Slot* slot = first_slot; slot; slot = slot->next) {
    const std::byte* start = slot->start;
    const size_t size = slot->size;
    size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (!start || offset >= size || slot->start != start) continue;
    offset -= offset % getpagesize();
    const int saved_errno = errno;
    ++slot->faults;
    const void* zeros = mmap(const_cast<std::byte*>(start) + offset, size - offset, PROT_READ,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    ++slot->faults;
    errno = saved_errno;
    return zeros != MAP_FAILED;
  }
  return false;
}

void handle(int number, siginfo_t* info, void* context) {
  if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
  const bool was_sent = info->si_code <= 0;
  if (previous_action.sa_handler == SIG_IGN && was_sent) return;
  if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  } else if ((previous_action.sa_flags & SA_SIGINFO) != 0) {
    previous_action.sa_sigaction(number, info, context);
  } else {
    previous_action.sa_handler(number);
  }
}

Slot* take_slot() {
  for (Slot* slot = first_slot; slot; slot = slot->next)
    if (!slot->is_taken.exchange(true)) return slot;
  auto* slot = new Slot{.next = first_slot};
  while (!first_slot.compare_exchange_weak(slot->next, slot)) continue;
  return slot;
}

}  // namespace

BusGuard::BusGuard(std::span<const std::byte> mapping) : slot_(take_slot()) {
  // Once and for good: a handler that comes later may pass its signals on to this one.
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action{};
    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    return sigaction(SIGBUS, &action, &previous_action);
  }();
  slot_->faults = 0;
  slot_->size = mapping.size();
  slot_->start = mapping.data();
}

BusGuard::~BusGuard() {
  slot_->start = nullptr;
  slot_->is_taken = false;
}

}  // namespace kiln
