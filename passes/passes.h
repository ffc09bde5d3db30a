// Graph-to-graph rewrites. Each says whether it changed anything, fires only where the result is the same
// up to rounding, and may leave dead nodes behind. compiler/pipeline.cpp puts them in order.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/target/targets.h"

namespace kiln {

/// Undoes `fuse`, so that a body which was written by hand or by another release can have any form.
bool inline_kernels(Graph& graph);
/// Undoes the streaming of weights, and turns each `io_tile_copy` into a request on its transfer.
bool reset_placement(Graph& graph);
/// Removes `detach`, `with_gradient` and `training_loss`, which have done their work by now.
bool drop_gradient_marks(Graph& graph);
bool remove_dead_code(Graph& graph);
/// Common subexpression elimination.
bool merge_duplicates(Graph& graph);
bool fold_constants(Graph& graph);
/// Folds arithmetic on ranges into one `iota`, and turns a gather at a range into a view.
bool fold_iotas(Graph& graph);
/// Shortens chains of reshapes, transposes, broadcasts and slices.
bool simplify_views(Graph& graph);
bool simplify_arithmetic(Graph& graph);

/// Drops the operands of control flow that no body uses.
bool trim_operands(Graph& graph);
/// Moves out of a loop what is the same on each trip, and out of any body what follows from constants.
bool hoist_invariants(Graph& graph);
/// Makes the run fail at the first of the model's nodes to give a NaN or an infinity.
bool check_numerics(Graph& graph);

/// These find what an exporter has written out as small ops.
bool recognize_norms(Graph& graph);
bool recognize_gelu(Graph& graph);
bool recognize_softmax(Graph& graph);

/// Computes only the rows that are kept, where a model ends by picking one token, say.
bool hoist_slices(Graph& graph);

/// Runs the trips of a parallel loop side by side, as far as it can.
bool batch_trips(Graph& graph);

/// Pads the input of a convolution with few channels beforehand, where checking each tap would cost more.
bool pad_thin_convolutions(Graph& graph);
/// Moves transposes towards the outputs, so that those between channels-last kernels meet and cancel.
bool assign_layouts(Graph& graph);
/// Folds constant scales and shifts that follow a matmul or convolution into its weights and bias.
bool fold_batch_norms(Graph& graph);
/// Where large state is written, gives the indices of gathers and scatters checks that can run before that.
bool check_indices_first(Graph& graph);
/// Rewrites 3x3 convolutions as transforms around a batched matmul, where that is faster.
bool use_winograd(Graph& graph, const Targets& targets);
/// Turns a product of two long tensors along their length into a batch of shorter ones, and a sum.
bool split_long_sums(Graph& graph);
/// Gives each contraction its second operand in panels, and each attention its bias with queries last. A GPU
/// reads any layout, so there it packs only weights and bytes.
bool pack_operands(Graph& graph, const Targets& targets);
/// Turns concat and pad into updates of one buffer, which their operands' kernels can write directly.
bool assemble_in_place(Graph& graph);
/// Does the same for padding that repeats a tensor's own elements.
bool extend_in_place(Graph& graph);
/// Leaves nothing but kernels, reshapes, constants, control flow, custom ops and nodes with effects.
bool fuse(Graph& graph);

}  // namespace kiln
