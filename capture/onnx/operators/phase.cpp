#include "kiln/capture/onnx/operators/phase.h"

#include <bit>
#include <numbers>

#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

bool is_noisy_in_onnx_runtime(Scope& scope, std::string_view part) {
  while (const NodeProto* mover =
             scope.producer(part, {"Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose"}))
    part = mover->inputs[0];
  const NodeProto* transform = scope.producer(part, {"STFT"});
  if (transform == nullptr || transform->inputs.size() < 3) return false;
  const std::string_view window = transform->inputs[2];
  const auto length = scope.is_given(window) ? scope.tensor(window).shape()
                      : transform->inputs.size() > 3 && scope.is_given(transform->inputs[3])
                          ? known_dims(scope.tensor(transform->inputs[3]))
                          : std::nullopt;
  return length && is_static(*length) && !std::has_single_bit<uint64_t>(product(*length).constant());
}

}  // namespace

Tensor with_phase_mended(Call& node, const Tensor& chosen) {
  Scope& scope = node.scope();
  const NodeProto* sign = scope.producer(node.proto().inputs[0], {"Less"});
  const NodeProto* angle = scope.producer(node.proto().inputs[2], {"Atan"});
  const NodeProto* slope = angle ? scope.producer(angle->inputs[0], {"Div"}) : nullptr;
  if (!sign || !slope || sign->inputs[0] != slope->inputs[1] ||
      !is_noisy_in_onnx_runtime(scope, slope->inputs[0]))
    return chosen;
  const Tensor y = scope.tensor(slope->inputs[0]), x = scope.tensor(slope->inputs[1]);
  return where((y == 0) & (x <= 0), cast(x < 0, chosen.dtype()) * std::numbers::pi, chosen);
}

}  // namespace kiln::onnx
