// Builds one kernel for each stored value, in the form that KernelBody describes: views are pushed through
// pointwise nodes down to the leaves, where each chain of them becomes one index map.

#include <algorithm>
#include <ranges>

#include "kiln/ir/primitives/all.h"
#include "kiln/passes/fusion/groups.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln::fusion {
namespace {

class KernelBuilder {
 public:
  explicit KernelBuilder(const Groups& groups) : groups_(groups) {}

  /// Adds the kernel before `last` and gives what replaces its result. Null if `obstacle` must be stored
  /// first.
  Value* build(Graph& graph, const Node& last) {
    const Epilogue* epilogue = groups_.epilogue_ending_in(last.result());
    const Path path = epilogue && !last.as<RoundRows>() ? epilogue->paths_back.at(last.result()) : Path{};
    const auto* update = last.as<Update>();
    Value* result = epilogue ? add_epilogue(*epilogue) : compute(last, {});
    if (obstacle_) return nullptr;

    const TensorType& type = last.result()->type();
    const IndexMap store =
        std::get<IndexMap>(follow(update ? update->map : IndexMap::dense(type.shape), path));
    if (update || !store.is_dense()) {
      const bool starts_empty = !update || last.operand(0)->made_by<Empty>();
      Value* start = starts_empty ? add(Empty{type.dtype, type.shape}, {}, last) : input_for(last.operand(0));
      result = add(Update{store, update && update->tracks_range}, {start, result}, last);
    }
    body_.set_outputs({result});
    merge_duplicates(body_);
    const Builder builder(graph, last);
    return builder.reshape(builder.add_unfolded(Fused{std::make_shared<Graph>(std::move(body_))}, operands_),
                           type.shape);
  }

  const Value* obstacle() const { return obstacle_; }

 private:
  Value* add(Op op, Values operands, const Node& origin) {
    return obstacle_ ? nullptr : body_.add(std::move(op), std::move(operands), origin.source())->result();
  }

  Value* input_for(Value* value) {
    value = before_reshapes(value);
    const size_t position = std::ranges::find(operands_, value) - operands_.begin();
    if (position < operands_.size()) return body_.inputs()[position];
    operands_.push_back(value);
    return body_.add_input(value->type());
  }

  Value* decoded(const Node& dequantize) {
    return add(Dequantize{}, {input_for(dequantize.operand(0))}, dequantize);
  }

  IndexMap moved(const IndexMap& map, const Path& path) {
    const auto result = follow(map, path);
    if (const IndexMap* final_map = std::get_if<IndexMap>(&result)) return *final_map;
    obstacle_ = std::get<const Step*>(result)->store_if_stuck;
    return map;
  }

  Value* view_of(Value* base, const Shape& shape, const Path& path) {
    const View view{moved(IndexMap::dense(shape), path)};
    return obstacle_ ? nullptr : body_.add(view, {base}, "")->result();
  }

  /// `value`, seen through `path`.
  Value* pull(Value* value, const Path& path) {
    if (obstacle_) return nullptr;
    if (value->made_by<Constant>() && known_scalar(value))
      return view_of(add(value->producer()->op(), {}, *value->producer()), value->shape(), path);
    return groups_.is_stored(value) ? view_of(input_for(value), value->shape(), path)
                                    : compute(*value->producer(), path);
  }

  Value* compute(const Node& node, const Path& path) {
    if (is_view(node.op())) return pull(node.operand(0), joined({{node.op(), node.operand(0)}}, path));
    return visit_primitive(node.op(), [&]<class P>(const P& op) {
      if constexpr (P::kind == OpKind::element || P::kind == OpKind::table || P::kind == OpKind::store)
        return compute(op, node, path);
      else
        return compute_pointwise(node, path);
    });
  }

  Value* compute_pointwise(const Node& node, const Path& path) {
    Values operands;
    for (Value* operand : node.operands()) operands.push_back(pull(operand, path));
    return add(node.op(), operands, node);
  }

  // Views cannot simply pass through these kinds, so a primitive of one does not compile without its rule.

  Value* compute(const Bitcast& /*op*/, const Node& node, const Path& path) {
    return compute_pointwise(node, path);
  }

  Value* compute(const Dims& op, const Node& node, const Path& path) {
    return view_of(add(op, {}, node), node.result()->shape(), path);
  }

  Value* compute(const Dequantize& /*op*/, const Node& node, const Path& path) {
    return view_of(decoded(node), node.result()->shape(), path);
  }

  Value* compute(const Iota& op, const Node& node, const Path& path) {
    const IndexMap map = moved({op.shape, op.strides, op.offset}, path);
    return add(Iota{map.shape, map.strides, map.offset}, {}, node);
  }

  Value* compute(Gather op, const Node& node, const Path& path) {
    op.map = moved(op.map, path);
    Value* table = before_reshapes(node.operand(0));
    return add(op,
               {groups_.is_stored(table) ? input_for(table) : decoded(*table->producer()),
                pull(node.operand(1), path)},
               node);
  }

  /// Only its values: `build` adds the store itself, last.
  Value* compute(const Update& /*op*/, const Node& node, const Path& path) {
    return pull(node.operand(1), path);
  }

  Value* compute(const Scatter& op, const Node& node, const Path& /*path*/) {
    return add(op, {input_for(node.operand(0)), pull(node.operand(1), {}), pull(node.operand(2), {})}, node);
  }

  /// An operand that the anchor reads from memory, through the views that lead to it from its stored base.
  Value* strided(const Node& anchor, size_t operand) {
    const auto [base, path] = earliest_base(anchor, operand);
    Value* view = view_of(input_for(base), base->shape(), path);
    const Node* unpack = anchor.operand(operand)->producer();
    return reads_through(anchor, operand) ? add(unpack->op(), {view}, *unpack) : view;
  }

  Value* add_epilogue(const Epilogue& epilogue) {
    const Node& anchor = *epilogue.anchor;
    Values operands;
    for (Value* operand : anchor.operands())
      operands.push_back(rereads(anchor) && !decodes(anchor, operands.size())
                             ? strided(anchor, operands.size())
                             : pull(operand, {}));
    Value* newest = add(anchor.op(), operands, anchor);
    std::unordered_map<const Value*, Value*> inside{{anchor.result(), newest}};
    for (const Node* node : epilogue.nodes) {
      if (node->as<RoundRows>()) return add(node->op(), {newest}, *node);
      operands.clear();
      for (Value* operand : node->operands() | std::views::drop(node->as<Update>() ? 1 : 0)) {
        Path path = epilogue.paths_back.at(node->result());
        for (Step& step : path) step.store_if_stuck = operand;
        operands.push_back(inside.contains(operand) ? inside.at(operand) : pull(operand, path));
      }
      inside[node->result()] = newest =
          is_pointwise(node->op()) ? add(node->op(), operands, *node) : operands.front();
    }
    return newest;
  }

  const Groups& groups_;
  Graph body_;
  Values operands_;
  const Value* obstacle_ = nullptr;
};

}  // namespace
}  // namespace kiln::fusion

namespace kiln {

bool fuse(Graph& graph) {
  fusion::Groups groups(graph);
  // Kernels are built on the graph as it stands, last first, and only then replace their nodes. A value that
  // turns out to need storing always comes earlier, so its kernel is still to be built.
  std::unordered_set<const Value*> needed(graph.outputs().begin(), graph.outputs().end());
  std::vector<std::pair<Value*, Value*>> replacements;
  const std::vector<Node*> nodes = graph.snapshot();
  for (const Node* node : nodes | std::views::reverse) {
    const bool is_wanted =
        !node->op().effects().empty() ||
        std::ranges::any_of(node->results(), [&](const Value* result) { return needed.contains(result); });
    if (!is_wanted) continue;
    const bool needs_kernel = is_fusible(node->op().kind()) && !node->as<Reshape>();
    Value* kernel = nullptr;
    while (needs_kernel && !kernel) {
      fusion::KernelBuilder builder(groups);
      kernel = builder.build(graph, *node);
      if (!kernel) groups.store(builder.obstacle());
    }
    if (kernel) replacements.emplace_back(node->result(), kernel);
    const Node* reader = !kernel                      ? node
                         : kernel->made_by<Reshape>() ? kernel->operand(0)->producer()
                                                      : kernel->producer();
    needed.insert(reader->operands().begin(), reader->operands().end());
  }
  for (const auto& [old, kernel] : replacements) graph.replace(old, kernel);
  return !replacements.empty();
}

}  // namespace kiln
