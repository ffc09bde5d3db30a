#include "kiln/passes/memory/kernel_parts.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/ir/shape/largest_value.h"
#include "kiln/passes/axis_slice.h"

namespace kiln {
namespace {

/// Beyond this, the steps take more memory than finer slices save.
constexpr int64_t most_slices = 256;

using Cuts = std::vector<AxisSlice>;

IndexMap cut_down(IndexMap map, const Cuts& cuts) {
  for (const AxisSlice& cut : cuts) map = cut.of(map);
  return map;
}

/// Such a node can be cut only along its columns.
bool convolves(const Node& node) { return node.as<Conv>() || node.as<WinogradOutput>(); }

/// What a node needs of an operand for part of its result. `start` is a multiple of the panel width along
/// columns.
Cuts cuts_of_operand(const Node& node, size_t operand, Cuts cuts) {
  if (cuts.empty()) return cuts;
  const AxisSlice& cut = cuts.front();
  const int64_t from_end = node.result()->rank() - cut.axis;
  if (node.as<Matmul>() && from_end == (operand == 0 ? 1 : 2)) return {};
  if (convolves(node)) {
    const bool is_image = operand == (node.as<Conv>() ? 0 : 2);
    return is_image ? Cuts{} : Cuts{cut.on(node.operand(operand)->rank() - 1)};
  }
  if (const auto* unpack = node.as<Unpack>(); unpack && from_end == 1)
    return {{unpack->batch_rank, floor_div(cut.start, panel_width), ceil_div(cut.size, panel_width)}};
  return cuts;
}

/// Builds a kernel from parts of another's expressions.
class PartialKernel {
 public:
  /// Gives what stands for a node of the original, or null if it is to be copied.
  using Substitute = std::function<Value*(const Node&, const Cuts&)>;

  PartialKernel(const Node& kernel, Substitute substitute)
      : kernel_(kernel), substitute_(std::move(substitute)) {
    for (const Check& check : kernel.as<Fused>()->body->checks()) body_.add_check(check);
  }

  Value* input_for(Value* outer) {
    const size_t position = std::ranges::find(operands_, outer) - operands_.begin();
    if (position < operands_.size()) return body_.inputs()[position];
    operands_.push_back(outer);
    return body_.add_input(outer->type());
  }

  /// An input that is not shared with any other use.
  Value* new_input(Value* outer) {
    operands_.push_back(outer);
    return body_.add_input(outer->type());
  }

  Value* add(Op op, Values operands, const Node& origin) {
    return body_.add(std::move(op), std::move(operands), origin.source())->result();
  }

  Value* copy(const Value* value, const Cuts& cuts) {
    const Node* node = value->producer();
    if (!node) return input_for(kernel_.operand(value->index()));
    Value*& known = copies_[{value, cuts.empty() ? -1 : cuts.front().axis}];
    if (!known) known = substitute_(*node, cuts);
    if (known) return known;

    Op op = node->op();
    if (const auto* view = node->as<View>()) op = View{cut_down(view->map, cuts)};
    if (const auto* iota = node->as<Iota>()) {
      const IndexMap map = cut_down({iota->shape, iota->strides, iota->offset}, cuts);
      op = Iota{map.shape, map.strides, map.offset};
    }
    if (const auto* whole = node->as<Gather>()) {
      Gather gather = *whole;
      gather.map = cut_down(gather.map, cuts);
      op = gather;
    }
    if (const auto* whole = node->as<Unpack>();
        whole && !cuts.empty() && cuts.front().axis == value->rank() - 1) {
      Unpack unpack = *whole;
      unpack.columns = cuts.front().size;
      op = unpack;
    }
    Values operands;
    for (const Value* operand : node->operands()) {
      const bool is_addressed = operands.empty() && (node->as<View>() || node->as<Gather>());
      operands.push_back(
          copy(operand, is_addressed ? Cuts{} : cuts_of_operand(*node, operands.size(), cuts)));
    }
    return known = add(op, operands, *node);
  }

  Node* finish(Graph& graph, Value* result, int64_t start = 0) {
    body_.set_outputs({result});
    return graph.add(Fused{std::make_shared<Graph>(std::move(body_)), start}, operands_, kernel_.source(),
                     &kernel_);
  }

 private:
  const Node& kernel_;
  Substitute substitute_;
  Graph body_;
  Values operands_;
  std::map<std::pair<const Value*, int64_t>, Value*> copies_;
};

/// Replaces a kernel with one that has a view of `fetched` in the place of the node `read`, and gives that
/// kernel.
Node* read_instead(Graph& graph, const Node& kernel, const Node& read, Value* fetched, const IndexMap& map) {
  PartialKernel rest(kernel, [&](const Node& node, const Cuts&) {
    return &node == &read ? rest.add(View{map}, {rest.input_for(fetched)}, node) : nullptr;
  });
  Node* replacement = rest.finish(graph, rest.copy(kernel.as<Fused>()->body->outputs().front(), {}));
  graph.replace(kernel.result(), replacement->result());
  return replacement;
}

/// One past the furthest element from its offset that a map reaches; nothing unless that is plain to see.
std::optional<int64_t> reach_of(const IndexMap& map) {
  int64_t reach = 1;
  for (size_t axis = 0; axis < map.shape.size(); ++axis) {
    const Dim step = map.strides[axis], span = (map.shape[axis] - 1) * step;
    if (!span.is_constant() || !step.is_constant() || step.constant() < 0) return std::nullopt;
    reach += span.constant();
  }
  return reach > 0 ? std::optional(reach) : std::nullopt;
}

bool depends_on(const Value* value, const Node* node) {
  const Node* producer = value->producer();
  return producer && (producer == node ||
                      std::ranges::any_of(producer->operands(),
                                          [&](const Value* operand) { return depends_on(operand, node); }));
}

/// How the range of a weight that a kernel reads moves along one axis of its result.
struct Division {
  int64_t axis;
  int64_t unit;    // positions of the axis that cannot be parted
  int64_t stride;  // elements of the weight for each unit
};

/// The axis of `view` that follows an axis of the kernel's result, if the kernel can be cut along that.
std::optional<std::pair<int64_t, int64_t>> axis_and_unit(const KernelBody& body, const Node& view,
                                                         int64_t axis) {
  const Node* anchor = body.anchor;
  if (!anchor) return std::pair(axis, 1);
  const bool is_columns = axis == body.result->rank() - 1;
  const Value* unpacked = anchor->operands().size() > 1 ? unpacked_leaf(anchor->operand(1)) : nullptr;
  const Unpack* unpack = unpacked ? unpacked->made_by<Unpack>() : nullptr;
  if (!unpack || unpack->groups != 1 || (convolves(*anchor) && !is_columns)) return std::nullopt;
  const int64_t unit = is_columns ? panel_width : 1;
  if (view.result() == unpacked->operand(0) && (is_columns || axis < unpack->batch_rank))
    return std::pair(is_columns ? unpack->batch_rank : axis, unit);
  if (view.result() == anchor->operand(0) && !is_columns) return std::pair(axis, unit);
  return std::nullopt;
}

std::optional<Division> find_division(const KernelBody& body, const Node& view) {
  const IndexMap& map = view.as<View>()->map;
  for (int64_t axis = 0; axis < body.result->rank(); ++axis) {
    const auto found = axis_and_unit(body, view, axis);
    if (!found || !body.result->shape()[axis].is_constant() || !reach_of(map)) continue;
    const int64_t stride = map.strides[found->first].constant();
    if (*reach_of(AxisSlice{found->first, 0, 1}.of(map)) <= stride)
      return Division{axis, found->second, stride};
  }
  return std::nullopt;
}

/// Slices of about equal size that are whole register tiles on every CPU, where they are large enough.
int64_t units_in_a_slice(int64_t units, int64_t wanted) {
  wanted = std::max(wanted, ceil_div(units, most_slices).constant());
  const int64_t round = wanted >= 12 ? 12 : wanted >= 4 ? 4 : 1;
  const Dim slices = ceil_div(units, wanted / round * round);
  return ceil_div(ceil_div(units, slices), round).constant() * round;
}

}  // namespace

Node* fetch_by_rows(Graph& graph, Node& kernel, size_t operand, const LateSizes& late) {
  const KernelBody body(*kernel.as<Fused>()->body);
  const Value* table = body.graph.inputs()[operand];
  const Node* lookup = table->only_user();
  const Gather* gather = lookup ? lookup->as<Gather>() : nullptr;
  if (!gather || gather->in_panels || !gather->stride.is_constant() || !gather->limit.is_constant() ||
      (body.anchor && depends_on(lookup->operand(1), body.anchor)))
    return nullptr;
  const int64_t width = gather->stride.constant(), rows = gather->limit.constant();
  const auto reach = reach_of(gather->map);
  if (!reach || !gather->map.offset.is_constant() || gather->map.offset.constant() + *reach > width ||
      rows * width > table->type().elements().constant())
    return nullptr;

  // The indices are computed once along the axes that they do not vary on.
  Cuts repeats;
  const std::vector<IndexMap> maps = body.maps_under(lookup->operand(1));
  for (int64_t axis = 0; axis < lookup->result()->rank(); ++axis)
    if (std::ranges::all_of(maps, [&](const IndexMap& map) { return map.strides[axis] == 0; }))
      repeats.push_back({axis, 0, 1});
  const Shape distinct = cut_down(gather->map, repeats).shape;
  if (largest_value(late.upper_bound(product(distinct)).value_or(product(distinct))) >= rows) return nullptr;

  PartialKernel indexing(kernel, [](const Node&, const Cuts&) { return nullptr; });
  Value* indices = indexing.finish(graph, indexing.copy(lookup->operand(1), repeats))->result();
  Value* fetched = graph
                       .add(FetchRows{rows, width, gather->wraps, gather->in_range},
                            {kernel.operand(operand), indices}, lookup->source(), &kernel)
                       ->result();

  IndexMap map = gather->map;
  const Shape row_numbers = IndexMap::dense(distinct).strides;
  for (size_t axis = 0; axis < distinct.size(); ++axis) map.strides[axis] += row_numbers[axis] * width;
  return read_instead(graph, kernel, *lookup, fetched, map);
}

Node* fetch_chosen_part(Graph& graph, Node& kernel, size_t operand) {
  const Graph& body = *kernel.as<Fused>()->body;
  const Node* view = body.inputs()[operand]->only_user();
  IndexMap map = view->as<View>()->map;
  const Fetch fetch{std::exchange(map.offset, 0), {*reach_of(map)}};
  Value* fetched = graph.add(fetch, {kernel.operand(operand)}, kernel.source(), &kernel)->result();
  return read_instead(graph, kernel, *view, fetched, map);
}

std::optional<int64_t> bytes_of_chosen_part(const Node& kernel, size_t operand) {
  const Node* view = kernel.as<Fused>()->body->inputs()[operand]->only_user();
  if (!view || !view->as<View>() || view->as<View>()->map.offset.is_constant()) return std::nullopt;
  const auto reach = reach_of(view->as<View>()->map);
  return reach ? std::optional(*reach * size_of(view->result()->dtype())) : std::nullopt;
}

bool fetch_in_slices(Graph& graph, Node& kernel, size_t operand, int64_t slice_bytes) {
  const KernelBody body(*kernel.as<Fused>()->body);
  const Node* view = body.graph.inputs()[operand]->only_user();
  const auto division =
      view && view->as<View>() && !body.scatter && !body.rounding ? find_division(body, *view) : std::nullopt;
  if (!division) return false;
  const auto [axis, unit, stride] = *division;
  const int64_t length = body.result->shape()[axis].constant(), units = ceil_div(length, unit).constant();
  const int64_t unit_bytes = TensorType{view->result()->dtype(), {stride}}.bytes().constant();
  const int64_t step = units_in_a_slice(units, slice_bytes / unit_bytes);
  if (step >= units) return false;

  const TensorType& type = kernel.result()->type();
  const IndexMap& whole = view->as<View>()->map;
  Value* result = body.destination
                      ? kernel.operand(*body.destination)
                      : graph.add(Empty{type.dtype, type.shape}, {}, kernel.source(), &kernel)->result();
  for (int64_t first = 0; first < units; first += step) {
    const Cuts cuts{{axis, Fused::start_symbol() * unit, std::min(step * unit, length - first * unit)}};
    PartialKernel slice(kernel, [&](const Node& node, const Cuts& own) -> Value* {
      if (&node != view) return nullptr;
      IndexMap map = cut_down(whole, own);
      map.offset = 0;
      const Fetch fetch{whole.offset + first * stride, {*reach_of(map)}};
      Value* fetched =
          graph
              .add(fetch, {kernel.operand(operand)}, (body.anchor ? *body.anchor : kernel).source(), &kernel)
              ->result();
      return slice.add(View{map}, {slice.input_for(fetched)}, node);
    });
    Value* part = slice.copy(body.result, cuts);
    Value* updated = slice.add(Update{cut_down(body.store, cuts), body.tracks_range},
                               {slice.new_input(result), part}, kernel);
    result = slice.finish(graph, updated, first)->result();
  }
  graph.replace(kernel.result(), result);
  return true;
}

}  // namespace kiln
