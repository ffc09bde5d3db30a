#pragma once

#include <deque>

#include "kiln/runtime/execute/call.h"
#include "kiln/runtime/streams/devices.h"
#include "kiln/runtime/streams/lane_journals.h"
#include "kiln/runtime/streams/ring.h"

namespace kiln::loader {

/// The queues of an open stream, as the steps of one replica see them.
class Feeds {
 public:
  /// `numbers` gives the whole entry point's number for each of the stage's feeds.
  virtual void move(int replica, const fb::Feed& step, std::span<const size_t> numbers, const Memory& memory,
                    const Frame* frame) = 0;

 protected:
  ~Feeds() = default;
};

/// One replica of one entry point: its stages and the wires between them. A stage in another rank is here
/// too, as the messages that come from it. Whoever drives a lane sees to it that an element's slots are free.
class Lane {
 public:
  Lane(const Executable& executable, const Signature& signature, Devices& devices, int replica);

  /// Whether a rank must hear from a replica's stages: because it runs some, or for their outputs.
  static bool is_followed_by(int rank, int replica, const Signature& signature, const Devices& devices) {
    return replica == 0 || signature.description.is_independent() || devices.hosts(rank, replica);
  }

  int replica() const { return replica_; }
  const Allocator& allocator() const { return devices_.allocator(); }
  Ring& wire(size_t index) { return wires_[index]; }
  /// Null for a stage in another rank.
  Call* call(int stage) const { return stages_[stage].call.get(); }
  bool sends(int stage) const { return call(stage) && !listeners_.empty(); }

  LaneJournals& journals() { return journals_; }

  /// Runs a stage, or else takes its results from the rank that did. This and `send` tell the other replicas
  /// and ranks if they fail.
  void advance(int stage, int64_t element, Team& team, std::span<StepTime> times = {});
  /// Passes a stage's results to the other ranks.
  void send(int stage, int64_t element);

  Feeds* feeds = nullptr;

 private:
  struct Stage final : Ports {
    Stage(Lane& lane, int index) : lane(lane), index(index) {}
    void feed(const fb::Feed& step, const Memory& memory, const Frame* frame) override;
    void exchange(std::span<Message> sends, std::span<Message> receives) override;
    void agree_to_commit() override;
    bool is_only_stage() const override { return lane.stages_.size() == 1; }
    void trade(std::span<const Message> sends, std::span<const Message> receives) const;

    Lane& lane;
    int index;
    std::unique_ptr<Call> call;
    int64_t element = 0;  // that it has begun last
    const Journal* journal = nullptr;
    std::vector<Message> votes;  // one for each other replica
    std::vector<size_t> infeeds, outfeeds;
    std::vector<std::byte> packet;  // the shapes of its outputs, and those that are small
    std::vector<Message> messages;
    std::vector<int64_t> shape;
  };

  void run(int stage, int64_t element, Team& team, std::span<StepTime> times);
  void receive(int stage, int64_t element);
  /// As the transport counts them.
  int64_t position_of(int64_t element, bool is_committed = false) const;
  /// Calls `visit` with each wire of a stage that a rank needs.
  template <class Visit>
  void for_each_wire_to(int rank, int stage, const Visit& visit) const;
  size_t packet_bytes(int stage) const;

  const Signature& signature_;
  const exec_format::Route& route_;
  Devices& devices_;
  const int replica_;
  const size_t packed_bytes_;
  LaneJournals journals_;
  std::vector<Ring> wires_;
  std::deque<Stage> stages_;
  std::vector<int> listeners_;
};

}  // namespace kiln::loader
