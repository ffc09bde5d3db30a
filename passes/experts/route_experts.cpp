#include <algorithm>

#include "kiln/ir/module.h"
#include "kiln/ir/primitives/all.h"
#include "kiln/passes/experts/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"

namespace kiln {
namespace {

/// The second operand of a product, where each batch looks its matrix up in a constant.
struct Experts {
  const Node* lookup;
  IndexMap matrices;  // [depth, experts, columns] of the table
  IndexMap choices;   // [batch...] of the indices, beneath their views

  Dim count() const { return matrices.shape[1]; }
  Dim columns() const { return matrices.shape[2]; }
  Dim padded_columns() const { return ceil_div(columns(), panel_width) * panel_width; }
};

bool are_zero(const Shape& strides) { return strides == Shape(strides.size()); }

std::optional<Experts> experts_of(Value* weights, bool is_transposed = false) {
  const Node* lookup = before_views(weights)->producer();
  const Gather* gather = lookup ? lookup->as<Gather>() : nullptr;
  if (!gather || gather->in_panels || !gather->limit.is_constant() || gather->limit.constant() < 2)
    return std::nullopt;
  const Value* table = lookup->operand(0);
  const bool has_blocks = table->made_by<Dequantize>() != nullptr;
  if (!(has_blocks ? table->operand(0) : table)->made_by<Constant>() || !is_float(table->dtype()))
    return std::nullopt;
  const auto indices = map_of_views(lookup->operand(1));
  const auto places = map_of_views(weights, gather->map),
             choices = indices ? map_of_views(weights, indices) : std::nullopt;
  if (!places || !choices || !are_zero(part(places->strides, 0, -2)) || !are_zero(part(choices->strides, -2)))
    return std::nullopt;
  const Ints axes = is_transposed ? Ints{1, 0} : Ints{0, 1};
  const Shape matrix = pick(part(places->shape, -2), axes), strides = pick(part(places->strides, -2), axes);
  const Experts experts{
      lookup,
      {{matrix[0], gather->limit, matrix[1]}, {strides[0], gather->stride, strides[1]}, places->offset},
      {part(choices->shape, 0, -2), part(choices->strides, 0, -2), choices->offset}};
  const bool suits =
      provably_at_most(2, min(matrix[0], matrix[1])) && provably_at_most(1, product(experts.choices.shape)) &&
      is_static(joined(matrix, strides)) && (!has_blocks || experts.columns() == experts.padded_columns());
  return suits ? std::optional(experts) : std::nullopt;
}

Value* with_experts_second(const Builder& build, const Node& node) {
  if (!node.as<Matmul>() || experts_of(node.operand(1))) return nullptr;
  const auto turned = experts_of(node.operand(0), /*is_transposed=*/true);
  return turned ? build.swap_last_axes(build.add(Matmul{}, {build.swap_last_axes(node.operand(1)),
                                                            build.swap_last_axes(node.operand(0))}))
                : nullptr;
}

Value* take(const Builder& build, Value* rows, Value* positions) {
  const Shape shape{positions->shape()[0], rows->shape()[1]};
  Gather op{
      {shape, {0, shape[1] == 1 ? 0 : 1}, 0}, shape[1], rows->shape()[0], /*wraps=*/false, /*in_range=*/true};
  return build.add(op, {rows, build.broadcast(build.reshape(positions, {shape[0], 1}), shape)});
}

Value* ascending_order(const Builder& build, Value* keys) {
  return build.add(Argsort{{0}, keys->shape()[0]}, {keys});
}

class Router {
 public:
  Router(const Builder& build, const Node& product, const Experts& experts, int64_t& symbols)
      : build_(build),
        product_(product),
        experts_(experts),
        symbols_(symbols),
        choices_(kiln::product(experts.choices.shape)) {}

  Value* route() const {
    const Shape matrix = part(product_.operand(0)->shape(), -2);
    Value *chosen = checked_choices(), *order = ascending_order(build_, chosen);
    const Value* rounded = before_reshapes(product_.operand(0));
    const bool is_rounded = rounded->made_by<UnpackRows>() && rounded->shape()[1] == matrix[1];
    Value* rows = is_rounded ? rounded->operand(0) : product_.operand(0);
    const Dim row_length = rows->shape().back();
    Value* sorted = take(build_, build_.reshape(rows, {choices_, matrix[0] * row_length}), order);

    const auto [work, trips] = work_for(chosen);
    const TensorType result{product_.result()->dtype(), {choices_, matrix[0] * experts_.columns()}};
    const Values operands{build_.add(Empty{result.dtype, result.shape}), sorted, work};
    const Dim index = new_symbol("trip", {0, experts_.count().constant() - 1});
    Graph body;
    for (const Value* operand : operands) body.add_input(operand->type());
    const Builder inner(body, product_.source());
    const auto size_in_column = [&](int64_t column, const std::string& name, int64_t least, Dim limit) {
      Value* number = inner.slice(inner.slice(body.inputs()[2], 0, index, 1), 1, column, 1);
      return define(inner, nullptr, number, name, least, limit);
    };
    const Dim expert = size_in_column(0, "expert", 0, experts_.count() - 1),
              start = size_in_column(1, "start", 0, choices_ - 1),
              count = size_in_column(2, "count", 1, choices_ - start);
    Value* own =
        inner.reshape(inner.slice(body.inputs()[1], 0, start, count), {count * matrix[0], row_length});
    if (is_rounded) own = inner.add(rounded->producer()->op(), {own});
    Value* products = inner.add(Matmul{}, {own, side_by_side(inner)});
    products = inner.slice(products, 1, expert * experts_.padded_columns(), experts_.columns());
    const IndexMap place = block_of(result.shape, {start, 0}, {count, result.shape[1]});
    body.set_outputs({inner.add(Update{place}, {body.inputs()[0], inner.reshape(products, place.shape)})});

    Value* in_order =
        build_.add_unfolded(Repeat{std::make_shared<Graph>(std::move(body)), trips, index}, operands);
    return take(build_, in_order, ascending_order(build_, order));
  }

 private:
  /// Two branches may come to the same number, and one name must mean the same bounds in both.
  Dim new_symbol(const std::string& name, Bounds bounds) const {
    return Dim::symbol(fmt::format("routed_{}_to_{}#{}", name, bounds.max, symbols_++), bounds);
  }

  Dim define(const Builder& build, const Node* before, Value* number, const std::string& name, int64_t least,
             Dim limit) const {
    const Dim size = new_symbol(name, {least, std::max(limit.bounds().max, least + 1)});
    Value* scalar = build.reshape(number, {});
    build.graph().add(DefineSize{size, limit}, {scalar}, product_.source(), before);
    return size;
  }

  /// The expert of each batch, from 0.
  Value* checked_choices() const {
    const Gather& lookup = *experts_.lookup->as<Gather>();
    Value* indices = before_views(experts_.lookup->operand(1));
    Value* chosen = build_.reshape(build_.add(View{experts_.choices}, {indices}), {choices_});
    if (indices->made_by<Argsort>() &&
        provably_at_most(indices->operand(0)->shape()[indices->made_by<Argsort>()->axes[0]], lookup.limit))
      return chosen;
    if (!lookup.in_range)
      build_.graph().add(CheckIndices{lookup.limit, lookup.wraps}, {chosen}, experts_.lookup->source(),
                         &product_);
    const auto number = [&](Dim value) {
      return build_.filled(chosen->type(), static_cast<double>(value.constant()));
    };
    return build_.add(Fn::select, {build_.add(Fn::less, {chosen, number(0)}),
                                   build_.add(Fn::add, {chosen, number(lookup.limit)}), chosen});
  }

  /// For each expert that has rows, and then for the others: its number, where its rows start, and how many
  /// they are. Also how many experts have any.
  std::pair<Value*, Dim> work_for(Value* chosen) const {
    const Shape pairs{experts_.count(), choices_}, column{experts_.count(), 1};
    const auto count_of = [&](Value* conditions, int64_t axis) {
      return build_.add(Reduce{Reduction::sum, {axis}}, {build_.cast(conditions, DType::i64)});
    };
    const Values compared{build_.broadcast(chosen, pairs), build_.add(Iota{pairs, {1, 0}, 0})};
    Value *counts = count_of(build_.add(Fn::equal, compared), 1),
          *starts = count_of(build_.add(Fn::less, compared), 1);
    Value* is_idle = build_.add(Fn::equal, {counts, build_.filled(counts->type(), 0)});
    Value* table = build_.add(Concat{1}, {build_.add(Iota{column, {1, 0}, 0}), starts, counts});
    Value* busy_first =
        ascending_order(build_, build_.reshape(build_.cast(is_idle, DType::i32), {experts_.count()}));
    Value* busy = count_of(build_.add(Fn::bit_not, {is_idle}), 0);
    return {take(build_, table, busy_first),
            define(build_, &product_, busy, "experts", 0, min(experts_.count(), choices_))};
  }

  /// [depth, experts * columns], in which each expert starts a panel.
  Value* side_by_side(const Builder& build) const {
    const Value* table = experts_.lookup->operand(0);
    const bool has_blocks = table->made_by<Dequantize>() != nullptr;
    Value* numbers = build.add((has_blocks ? table->operand(0) : table)->producer()->op());
    if (has_blocks) numbers = build.add(Dequantize{}, {numbers});
    Value* matrices = build.add(View{experts_.matrices}, {numbers});
    if (const Dim padding = experts_.padded_columns() - experts_.columns(); padding != 0)
      matrices = build.add(Pad{Shape(3), {0, 0, padding}}, {matrices, build.filled({table->dtype(), {}}, 0)});
    return build.reshape(matrices, {matrices->shape()[0], experts_.count() * experts_.padded_columns()});
  }

  const Builder& build_;
  const Node& product_;
  const Experts& experts_;
  int64_t& symbols_;
  Dim choices_;
};

}  // namespace

bool route_experts(Graph& graph) {
  rewrite(graph, with_experts_second);
  std::optional<int64_t> symbols;
  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const auto experts = node.as<Matmul>() ? experts_of(node.operand(1)) : std::nullopt;
    if (!experts) return nullptr;
    if (!symbols) symbols = std::ssize(all_symbols(graph));
    return Router(build, node, *experts, *symbols).route();
  });
}

}  // namespace kiln
