// How replicas and stages reach each other. The MPI library is built from this header and shares no other
// code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace kiln::loader {

/// Those between two peers on one channel arrive in the order in which they were sent.
struct Message {
  int peer;
  int channel;
  std::span<std::byte> bytes;  ///< One that is received may be shorter.
};

/// The earliest failure of a call or a stream that a peer knows of.
struct Setback {
  int64_t position = 0;
  std::string cause;
};

/// Each exchange has a position in its call or stream, which rises from element to element. A failure ends
/// the exchanges from its own position on, so that earlier elements still get through.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Waits until all of them are done; or until a failure ends them, and gives its cause. Any number of
  /// threads may be in it, each on channels of its own. Where all of a group trade empty messages, either all
  /// of them succeed or none does.
  virtual std::optional<std::string> exchange(int self, int64_t position, std::span<const Message> sends,
                                              std::span<const Message> receives) = 0;
  virtual void fail(int64_t position, const char* cause) = 0;
  /// Every rank calls this at the end of a call or a stream, when none of its threads is in an exchange. It
  /// gives what has failed in any of them, and leaves them ready for the next.
  virtual std::optional<Setback> settle() = 0;

  int rank = 0;  ///< Of this process. Threads are all in the one rank.
  int rank_count = 1;
};

/// What libkiln_mpi.so exports, as `kiln_open_mpi`. Every rank calls it together. Gives null or the reason
/// why not.
using OpenMpi = const char*(const char* loader_version, Transport** transport);

}  // namespace kiln::loader
