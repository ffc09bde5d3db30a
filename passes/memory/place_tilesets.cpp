#include <algorithm>
#include <deque>

#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/passes/memory/passes.h"
#include "kiln/passes/rebuilder.h"
#include "kiln/scheduler/aliases.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln {
namespace {

const Value* moved_by(const Node& transfer) {
  return transfer.as<RemoteStore>() ? transfer.operand(0) : transfer.result();
}

/// Copies a graph in order. Before each kernel it starts the next loads, for as long as they fit. Each load
/// ends where it stood, and each store once enough kernels have run beside it.
class Placement {
 public:
  Placement(const Graph& graph, const Tilesets& tilesets, const LateSizes& late)
      : graph_(graph), tilesets_(tilesets), late_(late), effects_(order_effects(graph)), rebuilt_(graph) {
    for (const Node* node : graph.nodes())
      if (goes_to_io_tiles(*node) && !node->as<RemoteStore>()) loads_.push_back(node);
  }

  Graph run() {
    for (const Node* node : graph_.nodes()) {
      if (started_.contains(node)) {
        end_load(*node);
      } else if (!done_.contains(node)) {
        if (!loads_.empty() && loads_.front() == node) loads_.pop_front();
        while (std::ranges::any_of(stores_, [&](const Store& store) { return follows(*node, store.node); }))
          end_store();
        add(*node);
      }
      done_.insert(node);
    }
    while (!stores_.empty()) end_store();
    return rebuilt_.finish();
  }

 private:
  struct Store {
    const Node* node;
    Value* operand;
    double ends_at;
  };

  int64_t bytes_of(const Node& transfer) const {
    const Dim bytes = moved_by(transfer)->type().bytes();
    return planned_value(late_.upper_bound(bytes).value_or(bytes));
  }

  bool goes_to_io_tiles(const Node& node) const {
    if (!tilesets_.has_io_tiles || !is_transfer(node.op())) return false;
    return is_on_io_tiles(node.op()) || (tilesets_.takes_all && bytes_of(node) <= tilesets_.io_bytes);
  }

  bool follows(const Node& node, const Node* earlier) {
    return std::ranges::count(effects_.predecessors[&node], earlier) > 0;
  }

  void add(const Node& node) {
    const auto* kernel = node.as<Fused>();
    if (kernel || is_control_flow(node.op())) start_loads();
    if (node.as<RemoteStore>() && goes_to_io_tiles(node) && make_room(node)) return start_store(node);

    std::vector<Body> bodies = bodies_of(node.op());
    for (Body& body : bodies) body = std::make_shared<Graph>(Placement(*body, tilesets_, late_).run());
    rebuilt_.copy(node, is_transfer(node.op()) ? placed_on_io_tiles(node.op(), false)
                        : bodies.empty()       ? node.op()
                                               : with_bodies(node.op(), bodies));
    if (kernel && !stores_.empty())
      cycles_ += static_cast<double>(typical_value(estimate_cost(KernelBody(*kernel->body)).cycles));
    while (!stores_.empty() && stores_.front().ends_at <= cycles_) end_store();
  }

  /// One that is larger than the IO tiles' share has asked to be there, and goes alone.
  bool fits(const Node& transfer) const {
    return bytes_in_flight_ == 0 || bytes_in_flight_ + bytes_of(transfer) <= tilesets_.io_bytes;
  }

  bool make_room(const Node& store) {
    while (!fits(store) && !stores_.empty()) end_store();
    return fits(store);
  }

  bool can_start(const Node& load) {
    const auto has_ended = [&](const Node* earlier) {
      return done_.contains(earlier) && std::ranges::count(stores_, earlier, &Store::node) == 0;
    };
    return fits(load) && std::ranges::all_of(effects_.predecessors[&load], has_ended);
  }

  void start_loads() {
    for (; !loads_.empty() && can_start(*loads_.front()); loads_.pop_front()) {
      const Node& load = *loads_.front();
      Values operands;
      for (const Value* view : load.operands()) {
        const Value* weight = viewed_value(view);
        if (weight->made_by<Constant>() && done_.insert(weight->producer()).second)
          rebuilt_.copy(*weight->producer());
        operands.push_back(rebuilt_[weight]);
      }
      rebuilt_.copy(load, placed_on_io_tiles(load.op()), operands);
      bytes_in_flight_ += bytes_of(load);
      started_.insert(&load);
    }
  }

  void end_load(const Node& load) {
    Value*& result = rebuilt_[load.result()];
    result = rebuilt_.graph().add(IoTileCopy{}, {result}, load.source())->result();
    bytes_in_flight_ -= bytes_of(load);
  }

  void start_store(const Node& store) {
    const double begins_at = stores_.empty() ? cycles_ : stores_.back().ends_at;
    Value* operand = rebuilt_.copy(store, placed_on_io_tiles(store.op()))->operand(0);
    stores_.push_back({&store, operand, begins_at + store_cycles(bytes_of(store))});
    bytes_in_flight_ += bytes_of(store);
  }

  void end_store() {
    const Store& oldest = stores_.front();
    rebuilt_.graph().add(IoTileCopy{}, {oldest.operand}, oldest.node->source());
    bytes_in_flight_ -= bytes_of(*oldest.node);
    stores_.pop_front();
  }

  const Graph& graph_;
  const Tilesets& tilesets_;
  const LateSizes& late_;
  EffectOrder effects_;
  Rebuilder rebuilt_;
  std::deque<const Node*> loads_;  // that have not started
  std::deque<Store> stores_;       // that have not ended
  std::unordered_set<const Node*> started_, done_;
  int64_t bytes_in_flight_ = 0;
  double cycles_ = 0;
};

}  // namespace

void place_tilesets(Graph& graph, const Tilesets& tilesets) {
  graph = Placement(graph, tilesets, LateSizes(graph)).run();
}

}  // namespace kiln
