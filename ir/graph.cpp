#include "kiln/ir/graph.h"

#include <algorithm>
#include <utility>

#include "kiln/support/concat.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace {

bool is_unused(const Node& node) {
  return std::ranges::all_of(node.results(), [](const Value* result) { return result->use_count() == 0; });
}

bool has_no_purpose(const Node* node) {
  return node && !node->is_erased() && is_unused(*node) && only_reads(node->op().effects());
}

bool same_relation(const Check& a, const Check& b) {
  return a.left == b.left && a.relation == b.relation && a.right == b.right;
}

/// Every operand and output in turn, as the number of the value that it names.
std::vector<size_t> wiring(const Graph& graph) {
  std::unordered_map<const Value*, size_t> numbers;
  std::vector<size_t> uses;
  const auto define = [&](const Values& values) {
    for (const Value* value : values) numbers.emplace(value, numbers.size());
  };
  const auto use = [&](const Values& values) {
    uses.push_back(values.size());
    for (const Value* value : values) uses.push_back(numbers.at(value));
  };
  define(graph.inputs());
  for (const Node* node : graph.nodes()) {
    use(node->operands());
    define(node->results());
  }
  use(graph.outputs());
  return uses;
}

void require_usable_rank(const TensorType& type) {
  if (type.rank() > highest_rank)
    fail("a tensor may have at most {} axes, not {}", highest_rank, type.rank());
}

}  // namespace

Types types_of(const Values& values) {
  Types types;
  for (const Value* value : values) types.push_back(value->type());
  return types;
}

Value* Graph::add_input(TensorType type) {
  require_usable_rank(type);
  return inputs_.emplace_back(&value_storage_.emplace_back(std::move(type), nullptr, inputs_.size()));
}

Node* Graph::add(Op op, Values operands, std::string source, const Node* before) {
  if (std::ssize(order_) == most_nodes)
    rethrow_at(source, Error(fmt::format("a graph may have at most {} nodes", most_nodes)));
  Inference inference{types_of(operands)};
  std::vector<TensorType> types;
  try {
    types = op.infer(inference);
    for (const TensorType& type : types) {
      require_usable_rank(type);
      for (const Dim size : type.shape)
        if (size.bounds().min < 0) inference.require_at_most(0, size, "a size must not be negative");
    }
  } catch (const Error& error) {
    const std::string given =
        comma_separated(operands, [](const Value* operand) { return to_string(operand->type()); });
    rethrow_at(fmt::format("{}{}{}({})", source, source.empty() ? "" : ": ", op.name(), given), error);
  }
  for (Check& check : inference.checks) {
    check.source = source;
    add_check(std::move(check));
  }

  Node* node = &node_storage_.emplace_back(std::move(op), std::move(operands), std::move(source));
  node->position_ = order_.insert(before ? before->position_ : order_.end(), node);
  for (Value* operand : node->operands_) operand->users_.push_back(node);
  for (TensorType& type : types)
    node->results_.push_back(&value_storage_.emplace_back(std::move(type), node, node->results_.size()));
  return node;
}

void Graph::set_outputs(Values outputs) {
  for (Value* output : outputs_) --output->output_uses_;
  outputs_ = std::move(outputs);
  for (Value* output : outputs_) ++output->output_uses_;
}

void Graph::add_check(Check check) {
  if (check.is_disproved())
    rethrow_at(check.source, Misfit(fmt::format("{} (needs {})", check.reason, to_string(check))));
  const auto is_same = [&](const Check& kept) { return same_relation(kept, check); };
  if (!check.is_proved() && std::ranges::none_of(checks_, is_same)) checks_.push_back(std::move(check));
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  if (old->type() != replacement->type())
    throw std::logic_error(fmt::format("a {} cannot replace a {}", replacement->type(), old->type()));
  for (Node* user : std::exchange(old->users_, {})) {
    *std::ranges::find(user->operands_, old) = replacement;
    replacement->users_.push_back(user);
  }
  if (old->is_output()) std::ranges::replace(outputs_, old, replacement);
  replacement->output_uses_ += std::exchange(old->output_uses_, 0);
  if (has_no_purpose(old->producer())) erase(old->producer());
}

void Graph::replace(Node* node, Op op, Values operands) {
  const Node* replacement = add(std::move(op), std::move(operands), node->source(), node);
  for (Value* result : node->results())
    if (result->use_count() > 0) replace(result, replacement->result(result->index()));
  if (!node->is_erased()) erase(node);
}

void Graph::erase(Node* node) {
  if (!is_unused(*node)) throw std::logic_error("erasing a node that is in use");
  node->erased_ = true;
  for (std::vector<Node*> pending{node}; !pending.empty();) {
    Node* next = pending.back();
    pending.pop_back();
    order_.erase(next->position_);
    for (Value* operand : next->operands_) {
      // The newest uses are the likeliest to go, and a shared constant may have thousands.
      std::vector<Node*>& users = operand->users_;
      users.erase(std::find(users.rbegin(), users.rend(), next).base() - 1);
      if (!has_no_purpose(operand->producer())) continue;
      operand->producer()->erased_ = true;
      pending.push_back(operand->producer());
    }
  }
}

bool same_computation(const Graph& a, const Graph& b) {
  return std::ranges::equal(a.inputs(), b.inputs(), {}, &Value::type, &Value::type) &&
         std::ranges::equal(a.nodes(), b.nodes(), {}, &Node::op, &Node::op) && wiring(a) == wiring(b) &&
         std::ranges::is_permutation(a.checks(), b.checks(), same_relation);
}

size_t hash_computation(const Graph& graph) {
  size_t hash = 0;
  for (const Value* input : graph.inputs())
    for (const Dim size : input->shape()) hash = combine_hashes(hash, size.hash());
  for (const Node* node : graph.nodes()) hash = combine_hashes(hash, node->op().hash());
  return hash;
}

}  // namespace kiln
