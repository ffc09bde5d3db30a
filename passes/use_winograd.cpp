#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/unfolding.h"
#include "kiln/passes/winograd.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

/// A marked panel costs both methods, so beyond this share of them the direct one alone is faster.
constexpr double most_marked_panels = 0.25;

/// A constant filter that is stored in fewer bytes than f32, as an expression that widens it; otherwise null.
/// Transforming it on each run keeps the file that small.
Value* narrow_filter(const Builder& build, const Value* filter) {
  const auto* constant = filter->made_by<Constant>();
  return constant ? unfold(build, constant->value, {.codes = std::identity{}}) : nullptr;
}

/// What the transforms need to know of a filter's panels.
struct Survey {
  Value* gains;              // the largest weight of each input channel
  std::vector<bool> marked;  // columns, if the filter is constant
};

/// Nothing for a constant filter that has too many marks.
std::optional<Survey> survey(const Builder& build, Value* panels) {
  const Dim inputs = panels->shape()[1];
  const auto* constant = panels->made_by<Constant>();
  if (!constant) {
    Value* largest = build.add(Reduce{Reduction::max, {0, 2, 3, 4}}, {build.add(Fn::abs, {panels})});
    return Survey{build.reshape(largest, {inputs}), {}};
  }

  const Array filter = constant->value.array();
  constexpr int64_t per_input = winograd_taps * panel_width;
  std::vector<double> gains(inputs.constant()), panel(gains.size() * per_input);
  std::vector<bool> columns;
  int64_t marked = 0;
  for (int64_t first = 0; first < filter.size(); first += std::ssize(panel)) {
    filter.read<double>(first, panel);
    const std::vector<bool> of_panel = WinogradFilter::marked_columns(panel);
    columns.insert(columns.end(), of_panel.begin(), of_panel.end());
    marked += std::ranges::count(of_panel, true) > 0;
    for (size_t i = 0; i < panel.size(); ++i)
      gains[i / per_input] = std::max(gains[i / per_input], std::abs(panel[i]));
  }
  if (marked > most_marked_panels * filter.shape()[0]) return std::nullopt;
  return Survey{build.constant(Array::of(DType::f32, {inputs.constant()}, gains)), columns};
}

/// The panels of a narrow filter. Those of f16 need no kernel to widen them.
Value* narrow_panels(const Builder& build, Value* filter) {
  const bool widens_f16 = filter->made_by<Cast>() && filter->operand(0)->dtype() == DType::f16;
  return build.add(Pack{}, {widens_f16 ? filter->operand(0) : filter});
}

/// Products with a NaN in each marked column.
Value* with_marks(const Builder& build, Value* products, const std::vector<bool>& marked) {
  if (std::ranges::count(marked, true) == 0) return products;
  std::vector<double> marks(products->shape().back().constant());
  for (size_t column = 0; column < marks.size(); ++column) marks[column] = marked[column] ? NAN : 0;
  Value* row = build.constant(Array::of(DType::f32, {1, 1, std::ssize(marks)}, marks));
  return build.add(Fn::add, {products, build.broadcast(row, products->shape())});
}

/// A window that lay wholly in the padding would hold no witness.
bool always_meets_the_image(const Window& window) {
  return std::ranges::all_of(joined(window.pad_before, window.pad_after),
                             [](Dim padding) { return provably_at_most(padding, 2); });
}

struct Source {
  Value* image;
  Window window;
};

/// Zeros that were added beforehand go back into the window. As pixels, they would mark every patch at an
/// edge.
Source source_of(const Builder& build, const Node& node) {
  Source given{node.operand(0), node.as<Conv>()->window};
  const auto* transpose = given.image->made_by<Transpose>();
  const Value* padded = transpose ? given.image->operand(0) : given.image;
  const auto* pad = padded->made_by<Pad>();
  if (!pad || known_number(padded->operand(1)) != 0) return given;
  const Ints order = transpose ? transpose->permutation : first_axes(4);
  const Shape before = pick(pad->before, order), after = pick(pad->after, order);
  Window window = given.window;
  for (const size_t axis : {0, 1}) {
    window.pad_before[axis] += before[axis + 1];
    window.pad_after[axis] += after[axis + 1];
  }
  const auto is_kept = [&](size_t axis) { return before[axis] == 0 && after[axis] == 0; };
  if (!is_kept(0) || !is_kept(3) || !always_meets_the_image(window)) return given;
  return {build.transpose(padded->operand(0), order), window};
}

/// [points, panels, inputs, panel_width] as [points, inputs, columns].
Value* without_panels(const Builder& build, Value* panels, Dim columns) {
  const Shape& shape = panels->shape();
  Value* whole =
      build.reshape(build.transpose(panels, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
  return build.slice(whole, 2, 0, columns);
}

}  // namespace

Value* convolve_by_patches(const Builder& build, const Node& node, const Targets& targets,
                           const ProductOfPatches& multiply) {
  const auto* conv = node.as<Conv>();
  const DType dtype = node.result()->dtype();
  if (!conv || conv->groups != 1 || (dtype != DType::f32 && dtype != DType::f16) ||
      !is_static(node.operand(1)->shape()) || node.operand(1)->made_by<Widen>())
    return nullptr;
  const Window& written = conv->window;
  if (!suits_winograd(written) || !always_meets_the_image(written)) return nullptr;
  const Dim channels = node.operand(0)->shape().back();
  if (!channels.is_constant()) return nullptr;
  Value* filter = build.transpose(build.cast(node.operand(1), DType::f32), {2, 0, 1, 3});
  Value* narrow = multiply ? nullptr : narrow_filter(build, filter);
  const FilterKind kind = narrow                        ? FilterKind::narrow
                          : filter->made_by<Constant>() ? FilterKind::constant
                                                        : FilterKind::variable;
  const auto tile = choose_winograd_tile(node.result()->shape(), channels.constant(), kind, targets);
  if (!tile) return nullptr;

  const auto [source, window] = source_of(build, node);
  Value* image = build.cast(source, DType::f32);
  Value* panels = build.add(Pack{}, {filter});
  const auto found = survey(build, panels);
  if (!found) return nullptr;
  if (narrow) panels = narrow_panels(build, narrow);

  const Dim columns = node.result()->shape().back();
  const WinogradOutput output{*tile, part(node.result()->shape(), 0, 3), window.pad_before};
  Value* patches = build.add(WinogradInput{*tile, window.pad_before, output.tiles(), dtype == DType::f16},
                             {image, found->gains});
  const auto multiply_points = [&] {
    if (narrow)
      return with_marks(build, build.add(WinogradProduct{*tile, columns}, {patches, panels}), found->marked);
    Value *rows = build.transpose(patches, {1, 0, 2}),
          *transformed = build.add(WinogradFilter{*tile}, {panels});
    return build.transpose(multiply
                               ? multiply(rows, without_panels(build, transformed, columns))
                               : build.add(Matmul{}, {rows, build.add(Unpack{1, 1, columns}, {transformed})}),
                           {1, 0, 2});
  };
  Value* products = multiply_points();
  Value* plain = build.add(Unpack{0, 1, columns}, {panels});
  return build.cast(build.add(output, {products, plain, image}), dtype);
}

bool use_winograd(Graph& graph, const Targets& targets) {
  const bool changed = rewrite(graph, [&](const Builder& build, const Node& node) {
    return convolve_by_patches(build, node, targets);
  });
  // A filter that turned out not to suit has left its panels behind.
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
