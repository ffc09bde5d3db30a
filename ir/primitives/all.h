// The list of primitives, and dispatch over it.
#pragma once

#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/forest.h"
#include "kiln/ir/primitives/fourier.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/round_blocks.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/ir/primitives/suppress.h"
#include "kiln/ir/primitives/tabulated.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"

namespace kiln {

template <Primitive... Ps>
struct PrimitiveList {};

// clang-format off
using AllPrimitives = PrimitiveList<
    Constant, Dims, Iota, Empty,
    Elementwise, Cast, Bitcast, Tabulated,
    Reshape, Transpose, Broadcast, Slice, View, Update, Concat, Pad,
    Gather, Scatter, CheckIndices,
    Reduce, Softmax, Normalize, Accumulate, Argsort, Suppress, Forest, Fourier,
    Matmul, Attention, Conv, Pool, WinogradInput, WinogradFilter, WinogradProduct, WinogradOutput,
    Pack, Unpack, PackRows, UnpackRows, RoundRows, RoundBlocks, Dequantize, Widen,
    Fused, Custom, DefineSize, NameSizes, Invoke, Conditional, Repeat, While,
    ReadVariable, WriteVariable,
    RemoteLoad, RemoteStore, Fetch, FetchRows, RemoteCodeLoad, IoTileCopy, Checkpoint,
    HostLoad, HostStore, StageCopy, ReplicaIndex, Exchange,
    Detach, WithGradient, TrainingLoss>;
// clang-format on

template <Primitive P, class Visitor>
auto visit_as(const Op& op, const Visitor& visitor) {
  return visitor(*op.as<P>());
}

template <class Visitor, Primitive... Ps>
auto visit_among(PrimitiveList<Ps...> /*list*/, const Op& op, const Visitor& visitor) {
  static constexpr std::array visits{&visit_as<Ps, Visitor>...};
  return visits[op.position_in_list()](op, visitor);
}

/// Calls `visitor` with the op's primitive. It is compiled for every primitive, so it can pass over none.
template <class Visitor>
auto visit_primitive(const Op& op, const Visitor& visitor) {
  return visit_among(AllPrimitives{}, op, visitor);
}

}  // namespace kiln
