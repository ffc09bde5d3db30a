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

/// The largest weight of each input channel; null for a constant filter that has too many marks.
Value* channel_gains(const Builder& build, Value* panels) {
  const Dim inputs = panels->shape()[1];
  const auto* constant = panels->made_by<Constant>();
  if (!constant)
    return build.reshape(build.add(Reduce{Reduction::max, {0, 2, 3, 4}}, {build.add(Fn::abs, {panels})}),
                         {inputs});

  const Array filter = constant->value.array();
  constexpr int64_t per_input = winograd_taps * panel_width;
  std::vector<double> gains(inputs.constant()), panel(gains.size() * per_input);
  int64_t marked = 0;
  for (int64_t first = 0; first < filter.size(); first += std::ssize(panel)) {
    filter.read<double>(first, panel);
    marked += std::ranges::count(WinogradFilter::marked_columns(panel), true) > 0;
    for (size_t i = 0; i < panel.size(); ++i)
      gains[i / per_input] = std::max(gains[i / per_input], std::abs(panel[i]));
  }
  if (marked > most_marked_panels * filter.shape()[0]) return nullptr;
  return build.constant(Array::of(DType::f32, {inputs.constant()}, gains));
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

Value* convolve_by_patches(const Targets& targets, const Builder& build, const Node& node) {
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
  Value* narrow = narrow_filter(build, filter);
  const bool is_transformed_once = filter->made_by<Constant>() && !narrow;
  const auto tile =
      choose_winograd_tile(node.result()->shape(), channels.constant(), is_transformed_once, targets);
  if (!tile) return nullptr;

  const auto [source, window] = source_of(build, node);
  Value* image = build.cast(source, DType::f32);
  Value* panels = build.add(Pack{}, {filter});
  Value* gains = channel_gains(build, panels);
  if (!gains) return nullptr;
  if (narrow) panels = build.add(Pack{}, {narrow});

  const Dim columns = node.result()->shape().back();
  const WinogradOutput output{*tile, part(node.result()->shape(), 0, 3), window.pad_before};
  Value* patches =
      build.add(WinogradInput{*tile, window.pad_before, output.tiles(), dtype == DType::f16}, {image, gains});
  Value* transformed = build.add(Unpack{1, 1, columns}, {build.add(WinogradFilter{*tile}, {panels})});
  Value* products = build.add(Matmul{}, {build.transpose(patches, {1, 0, 2}), transformed});
  Value* plain = build.add(Unpack{0, 1, columns}, {panels});
  return build.cast(build.add(output, {build.transpose(products, {1, 0, 2}), plain, image}), dtype);
}

}  // namespace

bool use_winograd(Graph& graph, const Targets& targets) {
  const bool changed = rewrite(graph, std::bind_front(convolve_by_patches, std::cref(targets)));
  // A filter that turned out not to suit has left its panels behind.
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
