#include "kiln/ir/primitives/fourier.h"

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::autodiff {

using namespace ops;

/// The transform's adjoint is the opposite transform, up to the length.
template <>
void pull_back(const Fourier& op, Step& step) {
  const Tensor x = step[0], dy = step.gradient();
  const Dim length = x.size(-2);
  const Shape none(dy.rank());
  const Tensor back =
      emit(Fourier{!op.inverse}, {pad(dy, none, with_size(none, -2, length - dy.size(-2)), 0)});
  step.give(0, narrow(op.inverse ? back / length : back * length, -1, 0, x.size(-1)));
}

}  // namespace kiln::autodiff
