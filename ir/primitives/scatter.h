#pragma once

#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// (destination, indices, values): the transpose of Gather. In row-major order, each `values[i]` replaces
/// or is combined with `destination[map(i) + indices[i] * stride]`, with the destination taken flat.
/// Only positions that differ in nothing but axes of stride 0 may name the same element, which lets a kernel
/// share the other axes out. An index outside [0, limit) fails the run.
struct Scatter {
  IndexMap map;
  Dim stride;
  Dim limit;
  bool wraps = true;  // a negative index counts from `limit`
  bool combines = false;
  Reduction reduction = Reduction::sum;
  bool in_range = false;  // as in Gather

  static std::string_view name() { return "scatter"; }
  static constexpr OpKind kind = OpKind::store;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"shape", &map.shape},   {"strides", &map.strides},
            {"offset", &map.offset}, {"stride", &stride},
            {"limit", &limit},       {"wraps", &wraps},
            {"combines", &combines}, {"reduction", Choice(&reduction, reduction_names)},
            {"in_range", &in_range}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

}  // namespace kiln
