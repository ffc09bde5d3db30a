#pragma once

#include <deque>
#include <list>

#include "kiln/ir/op.h"

namespace kiln {

/// A graph's input or a node's result.
class Value {
 public:
  Value(TensorType type, Node* producer, int index)
      : type_(std::move(type)), producer_(producer), index_(index) {}

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t rank() const { return type_.rank(); }

  /// Null for an input.
  Node* producer() const { return producer_; }
  /// Its position among the producer's results, or among the inputs.
  int index() const { return index_; }
  /// The primitive that made it, if that is a `P`.
  template <Primitive P>
  const P* made_by() const;
  /// An operand of its producer.
  Value* operand(size_t position) const;

  /// One entry for each use as an operand.
  const std::vector<Node*>& users() const { return users_; }
  bool is_output() const { return output_uses_ > 0; }
  size_t use_count() const { return users_.size() + output_uses_; }
  /// The node that makes its one and only use, if there is such a node.
  Node* only_user() const { return users_.size() == 1 && !is_output() ? users_.front() : nullptr; }

 private:
  friend class Graph;
  TensorType type_;
  Node* producer_;
  int index_;
  int output_uses_ = 0;
  std::vector<Node*> users_;
};
using Values = std::vector<Value*>;
Types types_of(const Values& values);

class Node {
 public:
  Node(Op op, Values operands, std::string source)
      : op_(std::move(op)), operands_(std::move(operands)), source_(std::move(source)) {}

  const Op& op() const { return op_; }
  template <Primitive P>
  const P* as() const {
    return op_.as<P>();
  }
  const Values& operands() const { return operands_; }
  Value* operand(size_t position) const { return operands_[position]; }
  const Values& results() const { return results_; }
  Value* result(size_t position = 0) const { return results_[position]; }
  /// Where it came from: an ONNX node, a module path, or a file and line.
  const std::string& source() const { return source_; }
  bool is_erased() const { return erased_; }
  /// Of an anchor.
  Arithmetic arithmetic() const { return op_.arithmetic(types_of(operands_), result()->type()); }

 private:
  friend class Graph;
  Op op_;
  Values operands_;
  Values results_;
  std::string source_;
  std::list<Node*>::iterator position_;
  bool erased_ = false;
};

/// Nodes in SSA form, producers before users, with an explicit boundary. Nodes and values keep their
/// addresses for the graph's life, erased or not.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;

  Value* add_input(TensorType type);
  /// Infers the results' types, or throws an Error that names `source`. It goes last unless `before` is
  /// given.
  Node* add(Op op, Values operands, std::string source, const Node* before = nullptr);
  void set_outputs(Values outputs);
  /// Keeps a relation for run time unless it is proved or already kept; throws if it cannot hold.
  void add_check(Check check);

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::list<Node*>& nodes() const { return order_; }
  const std::vector<Check>& checks() const { return checks_; }
  /// The nodes as they are now, for a loop that changes the graph. Skip those that get erased.
  std::vector<Node*> snapshot() const { return {order_.begin(), order_.end()}; }

  /// Gives every use of `old` to `replacement`, and erases the nodes that this leaves with no purpose.
  void replace(Value* old, Value* replacement);
  /// Puts another node, whose results have the same types, in the place of `node`.
  void replace(Node* node, Op op, Values operands);
  /// Erases a node whose results are unused, and the nodes that only it needed.
  void erase(Node* node);

 private:
  std::deque<Node> node_storage_;
  std::deque<Value> value_storage_;
  std::list<Node*> order_;
  Values inputs_;
  Values outputs_;
  std::vector<Check> checks_;
};

/// Whether two graphs do the same with their inputs. Source names do not count.
bool same_computation(const Graph& a, const Graph& b);
size_t hash_computation(const Graph& graph);

template <Primitive P>
const P* Value::made_by() const {
  return producer_ ? producer_->as<P>() : nullptr;
}

inline Value* Value::operand(size_t position) const { return producer_->operand(position); }

}  // namespace kiln
