#include "kiln/passes/fusion/groups.h"

#include <algorithm>
#include <ranges>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/passes/attention/stored_keys.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"
#include "kiln/target/cost_model.h"

namespace kiln::fusion {
namespace {

/// These keep compile time and register pressure in bounds.
constexpr size_t longest_epilogue = 48;
constexpr size_t longest_expression = 160;
constexpr size_t longest_view_chain = 8;

bool is_contiguous(const IndexMap& map, size_t axis) {
  return map.strides[axis] == 1 || map.shape[axis] == 1;
}

/// Whether the anchor's kernel can read an operand through `map` at full speed.
bool suits(const Node& anchor, size_t operand, const IndexMap& map) {
  if (map.shape.empty()) return true;
  const size_t last = map.shape.size() - 1;
  if (anchor.operand(operand)->made_by<UnpackRows>()) return map.is_dense();
  if (reads_through(anchor, operand) && !anchor.operand(operand)->made_by<Unpack>())
    return is_contiguous(map, last);
  // Only a GPU multiplies what is not packed, and it stages its tiles along either axis.
  if (anchor.as<Matmul>() && !reads_through(anchor, 1) && !decodes(anchor, 1))
    return is_contiguous(map, last) || is_contiguous(map, last - 1);
  if (anchor.as<Attention>())
    return operand < 3 || is_contiguous(map, last - 1) || map.strides[last - 1] == 0;
  if (anchor.operand(operand)->made_by<Unpack>()) {
    const int64_t batch_rank = anchor.operand(operand)->made_by<Unpack>()->batch_rank;
    return IndexMap{part(map.shape, batch_rank), part(map.strides, batch_rank), 0}.is_dense();
  }
  const auto* conv = anchor.as<Conv>();
  const bool reads_scalars =
      anchor.operands().back()->made_by<Unpack>() && !(conv && conv->window.is_padded());
  return reads_scalars || is_contiguous(map, last);
}

bool packs(const Node& anchor) { return anchor.op().kind() == OpKind::packing_anchor; }

/// The narrower tensor from which a few casts, zero points and scales give `value`; otherwise null. Storing
/// such a value would cost more than computing it again.
const Value* narrow_source(const Value* value) {
  constexpr int most_steps = 5;
  const Value* source = value;
  for (int step = 0; step < most_steps && source->producer(); ++step) {
    const bool is_affine =
        (is_call(source, Fn::sub) || is_call(source, Fn::mul)) && known_scalar(source->operand(1));
    if (!is_affine && !source->made_by<Cast>()) break;
    source = source->operand(0);
    if (size_of(source->dtype()) == 1 && source->dtype() != DType::boolean)
      return size_of(value->dtype()) > 1 ? source : nullptr;
  }
  return nullptr;
}

/// Whether it is the step or the zero point of rounded rows. An epilogue works those out once for each row.
bool is_of_last_word(const Value* value, int steps = 0) {
  constexpr int most_steps = 8;
  const Node* node = value->producer();
  if (!node || node->operands().empty() || steps > most_steps) return false;
  if (node->as<Slice>() && value->shape().back() == 1)
    return strip_views(value)->made_by<RoundRows>() != nullptr;
  const bool decodes = node->as<Cast>() || node->as<Bitcast>() || is_view(node->op()) ||
                       is_call(value, Fn::bit_or) || is_call(value, Fn::shift_left);
  return decodes && is_of_last_word(value->operand(0), steps + 1);
}

/// Whether the epilogue would store a large product transposed, an element at a time. A map that transposes
/// whole squares afterwards is several times as fast.
bool scatters_its_lanes(const Epilogue& epilogue) {
  constexpr int64_t fewest_elements = 1 << 14, fewest_columns = 5;
  const Node& last = *epilogue.nodes.back();
  const Value* sums = epilogue.anchor->result();
  if (!rereads(*epilogue.anchor) || last.as<Update>() || sums->rank() == 0 ||
      size_of(last.result()->dtype()) != 4 || typical_value(sums->type().elements()) < fewest_elements ||
      typical_value(sums->shape().back()) < fewest_columns)
    return false;
  const auto store = follow(IndexMap::dense(last.result()->shape()), epilogue.paths_back.at(last.result()));
  return std::holds_alternative<IndexMap>(store) &&
         !is_contiguous(std::get<IndexMap>(store), sums->rank() - 1);
}

bool slides_a_window(const Node& anchor) {
  return anchor.as<Pool>() ||
         (anchor.as<Conv>() && anchor.as<Conv>()->is_depthwise(anchor.operand(1)->shape()));
}

/// Whether the anchor's kernel has whole rows of its result at a time, and can therefore round them too.
bool can_round(const Node& anchor, const Node& rounding, const Path& path_back) {
  const Value *sums = anchor.result(), *rows = rounding.operand(0);
  const bool is_along_rows = (anchor.as<Normalize>() || anchor.as<Softmax>()) &&
                             anchor.operand(0)->dtype() == DType::f32 &&
                             *anchor.op().row_axes() == Ints{sums->rank() - 1};
  const auto store = follow(IndexMap::dense(rows->shape()), path_back);
  return (is_along_rows || slides_a_window(anchor) || anchor.as<WinogradInput>()) &&
         rounding.as<RoundRows>()->rank == 1 && rows->shape().back() == sums->shape().back() &&
         std::holds_alternative<IndexMap>(store) && std::get<IndexMap>(store).is_dense();
}

std::optional<Op> inverse_view(const Node& node) {
  if (node.as<Reshape>()) return Reshape{node.operand(0)->shape()};
  if (const auto* transpose = node.as<Transpose>())
    return Transpose{inverse_permutation(transpose->permutation)};
  return std::nullopt;
}

}  // namespace

std::variant<IndexMap, const Step*> follow(IndexMap map, const Path& path) {
  for (const Step& step : path) {
    const auto next = map_through(step.view, map);
    if (!next) return &step;
    map = *next;
  }
  return map;
}

bool reads_through(const Node& anchor, size_t operand) {
  const Node* maker = anchor.operand(operand)->producer();
  if (anchor.as<Attention>())
    return (operand == 1 || operand == 2) && is_widened_cache(anchor.operand(operand));
  return maker && (unpacks(maker->op()) || (anchor.as<Matmul>() && operand == 1 && maker->as<Dequantize>()));
}

bool decodes(const Node& anchor, size_t operand) {
  const Value* value = anchor.operand(operand);
  if (slides_a_window(anchor)) return operand == 0 && narrow_source(value);
  return operand == 1 && (anchor.as<Matmul>() || anchor.as<Conv>()) && !value->made_by<Unpack>() &&
         unpacked_leaf(value);
}

std::pair<Value*, Path> earliest_base(const Node& anchor, size_t operand) {
  Value* value = anchor.operand(operand);
  if (reads_through(anchor, operand)) value = value->operand(0);
  std::pair<Value*, Path> earliest{value, {}};
  for (Path path;
       value->producer() && is_view(value->producer()->op()) && path.size() < longest_view_chain;) {
    path.insert(path.begin(), {value->producer()->op(), nullptr});
    value = value->operand(0);
    const auto map = follow(IndexMap::dense(value->shape()), path);
    if (std::holds_alternative<IndexMap>(map) && suits(anchor, operand, std::get<IndexMap>(map)))
      earliest = {value, path};
  }
  return earliest;
}

bool rereads(const Node& anchor) { return anchor.op().kind() == OpKind::strided_anchor; }

Groups::Groups(const Graph& graph) {
  for (const Value* value : joined(graph.inputs(), graph.outputs())) store(value);
  for (const Node* node : graph.nodes()) {
    positions_.emplace(node, positions_.size());
    store_operands(*node);
    if (is_inlinable(node->op()) || is_anchor(node->op())) continue;
    for (const Value* result : node->results()) store(result);
  }
  for (const Node* node : graph.nodes())
    if (is_anchor(node->op()) && !anchors_.contains(node)) grow_epilogue(*node);
  store_shared_work(graph);
  store_long_expressions(graph);
}

void Groups::store(const Value* value) {
  // A reshape costs nothing once its operand is in memory.
  while (stored_.insert(value).second && value->made_by<Reshape>()) value = value->operand(0);
}

const Epilogue* Groups::epilogue_ending_in(const Value* value) const {
  const auto found = epilogues_.find(value);
  return found == epilogues_.end() ? nullptr : &found->second;
}

bool Groups::reads(const Value* expression, const Value* buffer) const {
  while (buffer->made_by<Reshape>()) buffer = buffer->operand(0);
  std::unordered_set<const Value*> seen;
  for (std::vector<const Value*> open{expression}; !open.empty();) {
    const Value* value = open.back();
    open.pop_back();
    if (value == buffer) return true;
    const Node* node = value->producer();
    if ((is_stored(value) && !value->made_by<Reshape>()) ||
        !(is_inlinable(node->op()) || is_anchor(node->op())))
      continue;
    for (const Value* operand : node->operands())
      if (seen.insert(operand).second) open.push_back(operand);
  }
  return false;
}

void Groups::store_operands(const Node& node) {
  // A kernel that read its own destination would have to start from a copy of all of it.
  for (size_t i = 1; node.op().kind() == OpKind::store && i < node.operands().size(); ++i)
    if (reads(node.operand(i), node.operand(0))) store(node.operand(i));
  if (node.as<Gather>() && before_reshapes(node.operand(0))->made_by<Dequantize>()) return;
  if (node.as<Gather>() || node.as<Update>() || node.as<Scatter>() || node.as<Dequantize>())
    return store(node.operand(0));
  // Stored, views that no index map follows become part of the kernel before.
  if (node.as<RoundRows>() && !map_of_views(node.operand(0))) return store(node.operand(0));
  if (is_inlinable(node.op()) || (is_anchor(node.op()) && !rereads(node))) return;
  for (size_t i = 0; i < node.operands().size(); ++i)
    if (!is_anchor(node.op()))
      store(node.operand(i));
    else if (!decodes(node, i))
      store(earliest_base(node, i).first);
    else if (slides_a_window(node))
      store(narrow_source(node.operand(i)));
}

/// Takes users in graph order until one does not fit, then backs up to where one value was left open.
void Groups::grow_epilogue(const Node& anchor) {
  Epilogue epilogue{&anchor, {}, {{anchor.result(), {}}}};
  std::map<size_t, const Node*> waiting;
  size_t length = 0;
  for (const Node* newest = &anchor; !packs(*newest) && !is_stored(newest->result());) {
    for (const Node* user : newest->result()->users()) waiting.emplace(positions_.at(user), user);
    if (waiting.empty() || epilogue.nodes.size() == longest_epilogue) break;
    newest = waiting.extract(waiting.begin()).mapped();
    if (!absorb(epilogue, *newest)) break;
    // Trailing views and widenings are better left to whoever reads them, unless they must be stored anyway.
    const Value* source = narrow_source(newest->result());
    const bool is_left = is_view(newest->op()) || (source && epilogue.paths_back.contains(source));
    if (waiting.empty() && (!is_left || is_stored(newest->result())) && !scatters_its_lanes(epilogue))
      length = epilogue.nodes.size();
  }
  for (const Node* dropped : epilogue.nodes | std::views::drop(length))
    epilogue.paths_back.erase(dropped->result());
  epilogue.nodes.resize(length);
  for (const Node* node : epilogue.nodes) anchors_[node] = &anchor;
  const Value* end = length == 0 ? anchor.result() : epilogue.nodes.back()->result();
  store(end);
  epilogues_.emplace(end, std::move(epilogue));
}

bool Groups::absorb(Epilogue& epilogue, const Node& node) const {
  const auto is_inside = [&](const Value* value) { return epilogue.paths_back.contains(value); };
  if (node.as<RoundRows>() && can_round(*epilogue.anchor, node, epilogue.paths_back.at(node.operand(0)))) {
    epilogue.nodes.push_back(&node);
    return true;
  }
  const auto inverse = inverse_view(node);
  if (anchors_.contains(&node) ||
      !(inverse || is_pointwise(node.op()) || (node.as<Update>() && !is_inside(node.operand(0)))))
    return false;
  Path path = epilogue.paths_back.at(*std::ranges::find_if(node.operands(), is_inside));
  if (inverse) path.insert(path.begin(), {*inverse, nullptr});

  // Whatever is stored here, or joins here, must be addressable by the anchor's index.
  const IndexMap own = node.as<Update>() ? node.as<Update>()->map : IndexMap::dense(node.result()->shape());
  const auto map = follow(own, path);
  if (!std::holds_alternative<IndexMap>(map) && (!inverse || is_stored(node.result()))) return false;
  for (const Value* operand : node.operands())
    if (is_pointwise(node.op()) && is_inside(operand) && follow(own, epilogue.paths_back.at(operand)) != map)
      return false;
  epilogue.nodes.push_back(&node);
  epilogue.paths_back.emplace(node.result(), std::move(path));
  return true;
}

/// Stores what would otherwise be computed by two kernels, or once for each copy that a broadcast makes.
void Groups::store_shared_work(const Graph& graph) {
  constexpr const Node* several = nullptr;
  std::unordered_map<const Node*, const Node*> kernel_of;
  for (const Node* node : graph.nodes() | std::views::reverse) {
    const Node*& kernel = kernel_of[node] = anchors_.contains(node) ? anchors_.at(node) : node;
    if (anchors_.contains(node) || !is_inlinable(node->op()) || is_stored(node->result())) continue;
    const auto kernel_using = [&](const Node* user) {
      return user->as<Broadcast>() ? several : kernel_of.at(user);
    };
    const std::vector<Node*>& users = node->result()->users();
    const Node* first = users.empty() ? several : kernel_using(users.front());
    const Node* shared =
        std::ranges::all_of(users, [&](const Node* user) { return kernel_using(user) == first; }) ? first
                                                                                                  : several;
    const bool is_repeated =
        std::ranges::any_of(users, [](const Node* user) { return user->as<Broadcast>(); });
    const bool is_decoded = unpacked_leaf(node->result()) || is_of_last_word(node->result()) ||
                            (narrow_source(node->result()) && !is_repeated);
    if (shared == several && (is_pointwise(node->op()) || node->as<Gather>()) && !is_decoded)
      store(node->result());
    else
      kernel = shared;
  }
}

void Groups::store_long_expressions(const Graph& graph) {
  std::unordered_map<const Value*, size_t> lengths;
  for (const Node* node : graph.nodes()) {
    if (!is_inlinable(node->op()) || unpacks(node->op()) || anchors_.contains(node)) continue;
    size_t length = 1;
    for (const Value* operand : node->operands()) length += is_stored(operand) ? 0 : lengths[operand];
    lengths[node->result()] = length;
    if (length > longest_expression) store(node->result());
  }
}

}  // namespace kiln::fusion
