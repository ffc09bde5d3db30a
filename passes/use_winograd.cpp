#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

/// A marked panel costs both methods, so beyond this share of them the direct one alone is faster.
constexpr double most_marked_panels = 0.25;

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

Value* convolve_by_patches(const Builder& build, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (!conv || conv->groups != 1 || node.result()->dtype() != DType::f32 ||
      !is_static(node.operand(1)->shape()) || node.operand(1)->made_by<Widen>())
    return nullptr;
  const Window& window = conv->window;
  if (window.size != Ints{3, 3} || window.strides != Ints{1, 1} || window.dilations != Ints{1, 1} ||
      !always_meets_the_image(window))
    return nullptr;
  const Dim channels = node.operand(0)->shape().back();
  const auto tile = channels.is_constant()
                        ? choose_winograd_tile(node.result()->shape(), channels.constant(),
                                               node.operand(1)->made_by<Constant>() != nullptr)
                        : std::nullopt;
  if (!tile) return nullptr;

  Value* image = node.operand(0);
  Value* panels = build.add(Pack{}, {build.transpose(node.operand(1), {2, 0, 1, 3})});
  Value* gains = channel_gains(build, panels);
  if (!gains) return nullptr;

  const Dim columns = node.result()->shape().back();
  const WinogradOutput output{*tile, part(node.result()->shape(), 0, 3), window.pad_before};
  Value* patches = build.add(WinogradInput{*tile, window.pad_before, output.tiles()}, {image, gains});
  Value* transformed = build.add(Unpack{1, 1, columns}, {build.add(WinogradFilter{*tile}, {panels})});
  Value* products = build.add(Matmul{}, {build.transpose(patches, {1, 0, 2}), transformed});
  return build.add(output,
                   {build.transpose(products, {1, 0, 2}), build.add(Unpack{0, 1, columns}, {panels}), image});
}

}  // namespace

bool use_winograd(Graph& graph) {
  const bool changed = rewrite(graph, convolve_by_patches);
  // A filter that turned out not to suit has left its panels behind.
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
