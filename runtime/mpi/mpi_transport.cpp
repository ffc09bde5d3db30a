// libkiln_mpi.so. Every call is one that does not block, so that a thread which waits can also hear of a
// failure.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "kiln/runtime/streams/transport.h"
#include "kiln/runtime/threads/spinning.h"

namespace kiln::loader {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A rank sends every other a notice of each failure that it knows of, and a last one when it ends its
/// context. It sends them a mark after all else that belongs to a call or a stream.
constexpr int notice_tag = 32767, mark_tag = 32766;

struct Notice {
  int64_t position = 0;
  std::array<char, 1016> cause{};
};

/// The positions of a rank that has not failed, and of one that has ended.
constexpr int64_t never = INT64_MAX, for_good = INT64_MIN;

/// How long a message that is under way gets to arrive, once its sender has failed.
constexpr auto grace = 1s;

constexpr size_t largest_piece = size_t{1} << 30;  // MPI counts in ints.

class MpiTransport;

/// Never destroyed, since contexts may outlive static objects.
struct Process {
  std::mutex mutex;  // MPI is called by one thread at a time.
  std::set<MpiTransport*> transports;
};
Process& process() {
  static auto* const shared = new Process;
  return *shared;
}

/// Polls eagerly at first, and then ever less.
template <class Condition>
void poll_until(const Condition& condition) {
  const auto poll = [&] {
    const std::scoped_lock lock(process().mutex);
    return condition();
  };
  for (const auto start = Clock::now(); !poll();) {
    const auto waited = Clock::now() - start;
    if (waited < spin_time)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 2ms));
  }
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    MPI_Comm_dup(MPI_COMM_WORLD, &world_);
    MPI_Comm_rank(world_, &rank);
    MPI_Comm_size(world_, &rank_count);
    failures_.resize(rank_count, {never});
    process().transports.insert(this);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    const std::scoped_lock lock(process().mutex);
    leave();
    process().transports.erase(this);
  }

  std::optional<std::string> exchange(int /*self*/, int64_t position, std::span<const Message> sends,
                                      std::span<const Message> receives) override {
    thread_local std::vector<Request> requests;
    requests.clear();
    const auto post = [&](std::span<const Message> messages, bool is_send, auto start) {
      for (const Message& message : messages)
        for (size_t at = 0; at == 0 || at < message.bytes.size(); at += largest_piece)
          start(message.bytes.data() + at,
                static_cast<int>(std::min(message.bytes.size() - at, largest_piece)), MPI_BYTE, message.peer,
                message.channel, world_, &requests.emplace_back(Request{message.peer, is_send}).handle);
    };
    {
      const std::scoped_lock lock(process().mutex);
      if (failures_[rank].position <= position) return failures_[rank].cause;
      post(receives, false, MPI_Irecv);
      post(sends, true, MPI_Isend);
    }
    std::optional<std::string> cause;
    poll_until([&] {
      // In this order, so that what a peer has sent before it failed still counts.
      hear_notices();
      drop_finished(requests);
      for (const Request& request : requests)
        for (const int who : {rank, request.peer})
          if (failures_[who].position <= position) cause = failures_[who].cause;
      return requests.empty() || cause;
    });
    if (cause) abandon(requests);
    return cause;
  }

  void fail(int64_t position, const char* cause) override {
    const std::scoped_lock lock(process().mutex);
    if (position >= failures_[rank].position) return;
    const Setback& earliest = *std::ranges::min_element(failures_, {}, &Setback::position);
    const bool is_passed_on = cause == earliest.cause;
    announce({position, is_passed_on ? cause : "rank " + std::to_string(rank) + ": " + cause});
  }

  std::optional<Setback> settle() override {
    std::vector<int> awaited;
    {
      const std::scoped_lock lock(process().mutex);
      if (failures_[rank].position == for_good) return failures_[rank];
      for (int peer = 0; peer < rank_count; ++peer)
        if (peer != rank && !has_ended(peer)) {
          MPI_Send(nullptr, 0, MPI_BYTE, peer, mark_tag, world_);
          awaited.push_back(peer);
        }
    }
    poll_until([&] {
      std::erase_if(awaited, [&](int peer) { return drain_up_to_mark(peer); });
      drop_finished(abandoned_);
      return awaited.empty() &&
             std::ranges::all_of(abandoned_, [&](const Request& request) { return has_ended(request.peer); });
    });
    const std::scoped_lock lock(process().mutex);
    const Setback earliest = *std::ranges::min_element(failures_, {}, &Setback::position);
    for (Setback& failure : failures_)
      if (failure.position != for_good) failure = {never};
    return earliest.position == never ? std::nullopt : std::optional(earliest);
  }

  void leave() {
    int has_finalized = 0;
    MPI_Finalized(&has_finalized);
    if (has_finalized || world_ == MPI_COMM_NULL) return;
    announce({for_good, "rank " + std::to_string(rank) + " has ended"});
    for (Request& request : abandoned_) MPI_Request_free(&request.handle);
    abandoned_.clear();
    // The communicator is left to MPI_Finalize: were it reused, a late notice could reach its next owner.
    world_ = MPI_COMM_NULL;
  }

 private:
  struct Request {
    int peer = 0;
    bool is_send = false;
    MPI_Request handle = MPI_REQUEST_NULL;
  };

  bool has_ended(int peer) const { return failures_[peer].position == for_good; }

  static void drop_finished(std::vector<Request>& requests) {
    for (Request& request : requests) {
      int is_done = 0;
      MPI_Test(&request.handle, &is_done, MPI_STATUS_IGNORE);
    }
    std::erase_if(requests, [](const Request& request) { return request.handle == MPI_REQUEST_NULL; });
  }

  /// A send cannot be taken back. It ends when its receiver settles, and throws it away.
  void abandon(std::vector<Request>& requests) {
    {
      const std::scoped_lock lock(process().mutex);
      for (Request& request : requests)
        request.is_send ? abandoned_.push_back(request) : static_cast<void>(MPI_Cancel(&request.handle));
      std::erase_if(requests, [](const Request& request) { return request.is_send; });
    }
    poll_until([&, limit = Clock::now() + grace] {
      drop_finished(requests);
      if (Clock::now() < limit) return requests.empty();
      for (Request& request : requests) MPI_Request_free(&request.handle);
      return true;
    });
  }

  /// A notice is small enough for MPI to take at once.
  void announce(Setback failure) {
    Notice notice{failure.position};
    failure.cause.copy(notice.cause.data(), notice.cause.size() - 1);
    for (int peer = 0; peer < rank_count; ++peer)
      if (peer != rank && !has_ended(peer))
        MPI_Send(&notice, sizeof notice, MPI_BYTE, peer, notice_tag, world_);
    failures_[rank] = std::move(failure);
  }

  std::optional<MPI_Status> probe(int peer, int tag) const {
    int has_message = 0;
    MPI_Status status;
    if (world_ != MPI_COMM_NULL) MPI_Iprobe(peer, tag, world_, &has_message, &status);
    return has_message != 0 ? std::optional(status) : std::nullopt;
  }

  void take_notice(int peer) {
    Notice notice;
    MPI_Recv(&notice, sizeof notice, MPI_BYTE, peer, notice_tag, world_, MPI_STATUS_IGNORE);
    failures_[peer] = {notice.position, notice.cause.data()};
  }

  void hear_notices() {
    while (const auto status = probe(MPI_ANY_SOURCE, notice_tag)) take_notice(status->MPI_SOURCE);
  }

  /// A peer's messages come in their order, so all that a failure has left unread stands before its mark.
  bool drain_up_to_mark(int peer) {
    while (auto status = probe(peer, MPI_ANY_TAG)) {
      if (status->MPI_TAG == notice_tag) {
        take_notice(peer);
        continue;
      }
      int count = 0;
      MPI_Get_count(&*status, MPI_BYTE, &count);
      std::vector<std::byte> unwanted(count);
      MPI_Recv(unwanted.data(), count, MPI_BYTE, peer, status->MPI_TAG, world_, MPI_STATUS_IGNORE);
      if (status->MPI_TAG == mark_tag) return true;
    }
    return has_ended(peer) || has_ended(rank);
  }

  MPI_Comm world_ = MPI_COMM_NULL;
  std::vector<Setback> failures_;  // the earliest that each rank has announced
  std::vector<Request> abandoned_;
};

void finalize() {
  const std::scoped_lock lock(process().mutex);
  for (MpiTransport* transport : process().transports) transport->leave();
  int has_finalized = 0;
  MPI_Finalized(&has_finalized);
  if (!has_finalized) MPI_Finalize();
}

}  // namespace

extern "C" __attribute__((visibility("default"))) OpenMpi kiln_open_mpi;

const char* kiln_open_mpi(const char* loader_version, Transport** transport) {
  if (std::strcmp(loader_version, KILN_VERSION) != 0)
    return "libkiln_mpi.so is of Kiln " KILN_VERSION ", and the loader is not";
  const std::scoped_lock lock(process().mutex);
  int has_started = 0, level = 0;
  MPI_Initialized(&has_started);
  if (has_started) {
    MPI_Query_thread(&level);
  } else {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    std::atexit(finalize);
  }
  if (level < MPI_THREAD_SERIALIZED) return "it was started with less than MPI_THREAD_SERIALIZED";
  *transport = new MpiTransport;
  return nullptr;
}

}  // namespace kiln::loader
