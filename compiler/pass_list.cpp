#include "kiln/compiler/pass_list.h"

#include <algorithm>

#include "kiln/compiler/precision.h"
#include "kiln/passes/attention/passes.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/passes/experts/passes.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/weights/passes.h"
#include "kiln/support/spelling.h"

namespace kiln {

Pass::Pass(std::string_view name, bool (*plain)(Graph&))
    : Pass(name, Rewrite([plain](Graph& graph, const PassContext&) { return plain(graph); })) {}

std::span<const Pass> all_passes() {
  using Context = const PassContext&;
  static const std::vector<Pass> passes{
      // Graph passes. pipeline.cpp has their order.
      {"check_numerics", check_numerics},
      {"drop_gradient_marks", drop_gradient_marks},
      {"remove_dead_code", remove_dead_code},
      {"inline_kernels", inline_kernels},
      {"reset_placement", reset_placement},
      {"fold_constants", fold_constants},
      {"fold_iotas", fold_iotas},
      {"simplify_views", simplify_views},
      {"simplify_arithmetic", simplify_arithmetic},
      {"merge_duplicates", merge_duplicates},
      {"recognize_norms", recognize_norms},
      {"recognize_gelu", recognize_gelu},
      {"recognize_softmax", recognize_softmax},
      {"recognize_attention", recognize_attention},
      {"recognize_masks", recognize_masks},
      {"hoist_slices", hoist_slices},
      {"group_heads", group_heads},
      {"batch_trips", batch_trips},
      {"route_experts", route_experts},
      {"keep_keys_narrow", keep_keys_narrow},
      {"narrow_products", narrow_products},
      {"assign_layouts", assign_layouts},
      {"pad_thin_convolutions", pad_thin_convolutions},
      {"fold_batch_norms", fold_batch_norms},
      {"check_indices_first", check_indices_first},
      {"use_winograd", [](Graph& graph, Context context) { return use_winograd(graph, context.targets); }},
      {"split_long_sums", split_long_sums},
      {"pack_operands", [](Graph& graph, Context context) { return pack_operands(graph, context.targets); }},
      {"hoist_invariants", hoist_invariants},
      {"assemble_in_place", assemble_in_place},
      {"extend_in_place", extend_in_place},
      {"fuse", fuse},

      // Precision.
      {"keep_bytes_narrow", keep_bytes_narrow},
      {"use_integer_products", use_integer_products},
      {"fold_output_scales", fold_output_scales},
      {"tabulate_bytes", tabulate_bytes},
      {"track_ranges", track_ranges},
      {"widen_half_rows",
       [](Graph& graph, Context context) { return widen_half_rows(graph, context.targets); }},
      {"use_integer_winograd",
       [](Graph& graph, Context context) { return use_integer_winograd(graph, context.targets); }},
      Pass("name_products"),
      {"lower_precision",
       [](Graph& graph, Context context) {
         return lower_precision(graph, context.options.precision, context.targets);
       }},
      {"keep_blocks_packed", keep_blocks_packed},

      // Packed weights.
      {"keep_weights_narrow", keep_weights_narrow},
      // A streamed table is read row by row, and a row of panels would bring fifteen others along.
      {"share_tied_weights",
       [](Graph& graph, Context context) {
         return !context.options.memory.may_stream_weights() && share_tied_weights(graph);
       }},
      {"find_narrow_sums", find_narrow_sums},

      // Stages and replicas. distribution/distribution.cpp runs them.
      Pass("bind_replicas"),
      Pass("drop_stage_marks"),
      Pass("split_training"),
      Pass("split_stages"),
      {"merge_transfers",
       [](Graph& graph, Context context) {
         return merge_transfers(graph, context.options.distribution.merge_limit);
       }},

      // Memory. budget/plan_search.cpp decides how far each goes.
      Pass("slice_activations"),
      Pass("offload_variables"),
      Pass("follow_order"),
      Pass("relieve_pressure"),
      Pass("stream_weights"),
      Pass("place_tilesets"),
  };
  return passes;
}

const Pass& find_pass(std::string_view name) {
  const auto found = std::ranges::find(all_passes(), name, &Pass::name);
  if (found != all_passes().end()) return *found;
  std::vector<std::string> names;
  for (const Pass& pass : all_passes()) names.emplace_back(pass.name);
  fail("{}", unknown_name("pass", name, names));
}

}  // namespace kiln
