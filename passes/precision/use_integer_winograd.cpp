// Winograd's method for 3x3 convolutions of bytes. In integers it is exact, so nothing needs marking. The
// filter is transformed on each run, since stored that way it would take eight times the room.

#include <algorithm>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

/// Whether no image can make a sum too large for the last transform.
bool has_small_sums(const Array& filter) {
  const int64_t columns = filter.shape().back();
  Ints positive(columns), negative(columns), row(columns);
  for (int64_t first = 0; first < filter.size(); first += columns) {
    filter.read<int64_t>(first, row);
    for (int64_t i = 0; i < columns; ++i) (row[i] > 0 ? positive : negative)[i] += std::abs(row[i]);
  }
  return std::ranges::max(joined(positive, negative)) * UINT8_MAX <= WinogradTransforms::largest_exact_sum;
}

Value* convolve_by_patches(const Targets& targets, const Builder& build, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (!conv || conv->groups != 1 || node.result()->dtype() != DType::i32 || !is_word_product(node) ||
      !suits_winograd(conv->window))
    return nullptr;
  Value *image = node.operand(0)->operand(0), *filter = node.operand(1)->operand(0);
  if (!node.operand(1)->made_by<Widen>() || !filter->made_by<Constant>() || filter->dtype() != DType::i8)
    return nullptr;
  const int64_t inputs = filter->shape()[2].constant();
  if (inputs % panel_width != 0 || image->shape()[3] != inputs ||
      !integer_winograd_pays(node.result()->shape(), inputs, targets) ||
      !has_small_sums(*known_array(filter)))
    return nullptr;
  const Ints tile{4, 4};
  const WinogradOutput output{tile, part(node.result()->shape(), 0, 3), {}};
  Value* patches = build.add(WinogradInput{tile, conv->window.pad_before, output.tiles()}, {image});
  Value* panels = build.add(Pack{}, {build.transpose(filter, {2, 0, 1, 3})});
  return build.add(output, {build.add(WinogradProduct{tile, filter->shape()[3]}, {patches, panels})});
}

}  // namespace

bool use_integer_winograd(Graph& graph, const Targets& targets) {
  return rewrite(graph, std::bind_front(convolve_by_patches, std::cref(targets)));
}

}  // namespace kiln
