#include <algorithm>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/passes/memory/kernel_parts.h"
#include "kiln/passes/memory/passes.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln {
namespace {

int64_t bytes_of(const Value* value) { return planned_value(value->type().bytes()); }

/// Gives each use of a remote weight in one graph its fetch.
class Streamer {
 public:
  /// `trips` is how often the graph runs in one call.
  Streamer(Graph& graph, const Streaming& streaming, const LateSizes& late, Savings& savings, double trips)
      : graph_(graph), streaming_(streaming), late_(late), savings_(savings), trips_(trips) {}

  void add_remote(const Value* value, const Literal& weight) { remote_.emplace(value, weight); }

  void run() {
    for (Node* node : graph_.snapshot())
      if (const auto* constant = node->as<Constant>(); constant && is_streamed(constant->value)) {
        Node* remote = graph_.add(Constant{constant->value, true}, {}, node->source(), node);
        add_remote(remote->result(), constant->value);
        graph_.replace(node->result(), remote->result());
      }
    for (Node* node : graph_.snapshot()) {
      if (node->is_erased() || is_alias(node->op())) continue;
      if (node->as<Fused>())
        feed_kernel(node);
      else if (is_control_flow(node->op()))
        feed_bodies(*node);
      else if (const Ints remote = remote_operands(*node); !remote.empty())
        fetch_whole(*node, remote);
    }
    Values outputs = graph_.outputs();
    for (Value*& output : outputs)
      if (is_remote(output)) output = fetch(output, nullptr);
    graph_.set_outputs(outputs);
  }

 private:
  bool is_streamed(const Literal& weight) const {
    const int64_t bytes = weight.type().bytes().constant();
    return bytes > 0 && bytes >= streaming_.smallest_weight && !streaming_.resident.contains(weight);
  }

  int64_t planned(Dim size) const { return planned_value(late_.upper_bound(size).value_or(size)); }

  bool is_remote(const Value* value) const { return remote_.contains(viewed_value(value)); }

  /// The largest first.
  Ints remote_operands(const Node& node) const {
    Ints operands = first_axes(std::ssize(node.operands()));
    std::erase_if(operands, [&](int64_t i) { return !is_remote(node.operand(i)); });
    std::ranges::stable_sort(operands, std::greater{}, [&](int64_t i) { return bytes_of(node.operand(i)); });
    return operands;
  }

  /// A constant is named after the node that it was packed for, and so says more than its kernel's name.
  static std::string source_of(const Value* weight, const std::string& user) {
    const Node* constant = viewed_value(weight)->producer();
    return constant ? constant->source() : user;
  }

  void note(Saving::Kind kind, const Value* weight, const std::string& user, double cycles) {
    savings_.push_back(
        {kind, source_of(weight, user), bytes_of(weight), cycles * trips_, remote_.at(viewed_value(weight))});
  }

  Value* fetch(Value* weight, const Node* user) {
    const std::string source = source_of(weight, user ? user->source() : "an output");
    note(Saving::Kind::streamed, weight, source, load_cycles(bytes_of(weight)));
    return graph_.add(Fetch{0, weight->shape()}, {weight}, source, user)->result();
  }

  Node* fetch_whole(Node& node, const Ints& which, const std::optional<Op>& op = {}) {
    Values operands = node.operands();
    for (const int64_t i : which) operands[i] = fetch(operands[i], &node);
    Node* replacement = graph_.add(op.value_or(node.op()), operands, node.source(), &node);
    for (Value* result : node.results())
      if (result->use_count() > 0) graph_.replace(result, replacement->result(result->index()));
    if (!node.is_erased()) graph_.erase(&node);
    return replacement;
  }

  void feed_kernel(Node* kernel) {
    for (const int64_t i : remote_operands(*kernel)) {
      Value* table = kernel->operand(i);
      Node* replacement = fetch_by_rows(graph_, *kernel, i, late_);
      if (!replacement) continue;
      const Node& rows = *table->users().back();
      const auto count = static_cast<double>(planned(rows.operand(1)->type().elements()));
      const TensorType row{table->dtype(), {rows.as<FetchRows>()->width}};
      note(Saving::Kind::streamed_by_rows, table, rows.source(), count * load_cycles(row.bytes().constant()));
      if (Node* indexing = rows.operand(1)->producer(); !remote_operands(*indexing).empty())
        feed_kernel(indexing);
      return feed_kernel(replacement);
    }
    const Ints remote = remote_operands(*kernel);
    if (remote.empty()) return;
    if (remote.size() > 1) kernel = fetch_whole(*kernel, part(remote, 1));
    Value* largest = kernel->operand(remote.front());
    const auto part_bytes = bytes_of_chosen_part(*kernel, remote.front());
    const int64_t bytes = part_bytes.value_or(bytes_of(largest));
    const size_t users = largest->users().size();
    if (bytes > streaming_.slice_bytes &&
        fetch_in_slices(graph_, *kernel, remote.front(), streaming_.slice_bytes))
      note(Saving::Kind::streamed_in_slices, largest, kernel->source(),
           load_cycles(bytes) + cycles_per_transfer * static_cast<double>(largest->users().size() - users));
    else if (part_bytes)
      note(Saving::Kind::streamed_in_slices, largest,
           fetch_chosen_part(graph_, *kernel, remote.front())->source(), load_cycles(bytes));
    else
      fetch_whole(*kernel, {remote.front()});
  }

  /// A body fetches its own weights if they are too many to hold while it runs.
  void feed_bodies(Node& node) {
    Ints outside = remote_operands(node), inside;
    int64_t bytes = 0;
    for (const int64_t i : outside) bytes += bytes_of(node.operand(i));
    const int64_t own = is_loop(node.op()) ? std::ssize(node.results()) : node.as<Conditional>() ? 1 : 0;
    std::ranges::copy_if(outside, std::back_inserter(inside),
                         [&](int64_t i) { return i >= own && bytes > streaming_.slice_bytes; });
    std::erase_if(outside, [&](int64_t i) { return contains(inside, i); });
    fetch_whole(node, outside, with_streaming_bodies(node, inside));
  }

  Op with_streaming_bodies(const Node& node, const Ints& remote_inputs) {
    const auto* repeat = node.as<Repeat>();
    const int64_t trips = repeat ? planned(repeat->count) : node.as<While>() ? default_symbol_value : 1;
    std::vector<Body> bodies = bodies_of(node.op());
    for (Body& body : bodies) {
      Graph copy = clone(*body);
      Streamer inner(copy, streaming_, late_, savings_, trips_ * static_cast<double>(trips));
      for (const int64_t i : remote_inputs)
        inner.add_remote(copy.inputs()[i], remote_.at(viewed_value(node.operand(i))));
      inner.run();
      body = std::make_shared<Graph>(std::move(copy));
    }
    return with_bodies(node.op(), bodies);
  }

  Graph& graph_;
  const Streaming& streaming_;
  const LateSizes& late_;
  Savings& savings_;
  const double trips_;
  std::unordered_map<const Value*, Literal> remote_;
};

}  // namespace

void stream_weights(Graph& graph, const Streaming& streaming, Savings& savings) {
  Streamer(graph, streaming, LateSizes(graph), savings, 1).run();
}

}  // namespace kiln
