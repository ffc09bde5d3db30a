// What one node computes in all the trips of a loop at once. A *stack* has the node's value of each trip,
// along a new first axis.
#pragma once

#include "kiln/ir/builder.h"

namespace kiln {

/// What a rule may ask about the loop.
class Trips {
 public:
  virtual Dim count() const = 0;
  virtual Dim index() const = 0;
  /// Whether a size may differ from trip to trip.
  virtual bool varies(Dim size) const = 0;
  /// What a value of the body is outside it, if it is the same in every trip; else null.
  virtual Value* shared(const Value* value) const = 0;
  virtual Value* stack(const Value* value) = 0;
  /// The i64 value of a size in each trip; null if tensors cannot compute that.
  virtual Value* stack(Dim size) = 0;
  /// The whole of the variable that a value of the body has read.
  virtual Value* variable(const Value* read) = 0;

 protected:
  ~Trips() = default;
};

/// Null if the node must run trip by trip. Its result has the same shape in all of them.
Value* stack_of(const Builder& build, const Node& node, Trips& trips);

}  // namespace kiln
