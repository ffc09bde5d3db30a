// Every replica runs the same program on the same inputs. These two are all that can tell them apart, or join
// them.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// The number of replicas, until the compiler is told it.
inline Dim replica_count_symbol() { return Dim::symbol("#replicas", {1, 1024}); }

/// So that nothing takes a result for a function of its operands alone.
inline const Effect asks_replicas{Effect::Kind::read, {Resource::Kind::external, "#replicas"}};

/// An i64 scalar.
struct ReplicaIndex {
  static std::string_view name() { return "replica_index"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  std::vector<Effect> effects() const { return {asks_replicas}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// For each operand, a piece from every replica of the group, along a first axis. With none, it waits for
/// them all.
struct Exchange {
  Dim group_size = 1;
  int64_t group_stride = 1;  // between the numbers of a group's replicas
  bool scatters =
      false;  // an operand has a piece for each replica along its first axis, and is not one for all
  bool is_barrier = false;  // every effect before it has happened in all of them

  static std::string_view name() { return "exchange"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"group_size", &group_size},
            {"group_stride", &group_stride},
            {"scatters", &scatters},
            {"barrier", &is_barrier}};
  }
  std::vector<Effect> effects() const { return {is_barrier ? Effect{} : asks_replicas}; }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

}  // namespace kiln
