// Primitives that take from and give to the application's queues, and the mark between stages.
#pragma once

#include "kiln/ir/primitives/remote.h"

namespace kiln {

struct Queue {
  std::string stream;
  int64_t depth = 3;

  Attributes attributes() { return {{"stream", &stream}, {"depth", &depth}}; }
  void infer(const Shape& shape) const;
};

/// The next element of an infeed. If that is closed and empty, the run ends here.
struct HostLoad {
  Queue queue;
  DType dtype = DType::f32;
  Shape shape;

  static std::string_view name() { return "host_load"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return joined(queue.attributes(), {{"dtype", &dtype}, {"shape", &shape}}); }
  /// Whatever stands before it has happened by then, and nothing that stands after it.
  std::vector<Effect> effects() const {
    return {{Effect::Kind::write, {Resource::Kind::stream, queue.stream}}, {Effect::Kind::read, {}}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

struct HostStore {
  Queue queue;
  bool keeps_last = false;

  static std::string_view name() { return "host_store"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return joined(queue.attributes(), {{"keeps_last", &keeps_last}}); }
  /// The application may wait for one outfeed before it turns to the next, so they keep their order.
  std::vector<Effect> effects() const {
    return {{Effect::Kind::write, {Resource::Kind::stream, queue.stream}},
            {Effect::Kind::read, {Resource::Kind::stream}}};
  }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// What depends on the result runs in this stage of a pipeline, or a later one.
struct StageCopy : Mark {
  int64_t stage = 0;

  static std::string_view name() { return "ipu_copy"; }
  static constexpr OpKind kind = OpKind::transient;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"stage", &stage}}; }
};

}  // namespace kiln
