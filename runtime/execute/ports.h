#pragma once

#include "kiln/runtime/memory/memory.h"
#include "kiln/runtime/streams/transport.h"

namespace kiln::loader {

/// Ends a run that has found an infeed closed and empty. It is no failure.
struct EndOfStream {};

/// What a running program can reach beyond its own device.
class Ports {
 public:
  virtual void feed(const fb::Feed& step, const Memory& memory, const Frame* frame) = 0;
  /// The messages' peers are replicas, and this readdresses them.
  virtual void exchange(std::span<Message> sends, std::span<Message> receives) = 0;
  /// Returns once every replica has come this far without failing.
  virtual void agree_to_commit() = 0;
  virtual bool is_only_stage() const = 0;

 protected:
  ~Ports() = default;
};

}  // namespace kiln::loader
