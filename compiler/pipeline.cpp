#include "kiln/compiler/pipeline.h"

#include "kiln/compiler/precision.h"

namespace kiln {

void simplify(Module& module, const PassRunner& run) {
  constexpr int most_rounds = 8;
  bool changed = true;
  for (int round = 0; changed && round < most_rounds; ++round) {
    changed = false;
    for (const auto* pass :
         {"fold_constants", "fold_iotas", "simplify_views", "simplify_arithmetic", "merge_duplicates"})
      changed |= run(pass, module);
  }
}

void canonicalize(Module& module, const PassRunner& run) {
  run("drop_gradient_marks", module);
  run("remove_dead_code", module);
  run("inline_kernels", module);
  run("reset_placement", module);
  run("keep_bytes_narrow", module);
  run("use_integer_products", module);
  simplify(module, run);
  run("recognize_norms", module);
  run("recognize_gelu", module);
  run("recognize_softmax", module);
  if (run("recognize_attention", module)) simplify(module, run);
  run("recognize_masks", module);
  if (run("hoist_slices", module)) simplify(module, run);
  run("group_heads", module);
  if (run("batch_trips", module)) simplify(module, run);
  run("route_experts", module);

  run("assign_layouts", module);
  simplify(module, run);
  // An input that is still channels first is best padded as it is.
  const bool is_for_cpu = !run.targets().has_gpus();
  if (is_for_cpu && run("pad_thin_convolutions", module) && run("assign_layouts", module))
    simplify(module, run);
  if (run("fold_batch_norms", module)) simplify(module, run);
  if (is_for_cpu) run("tabulate_bytes", module);
  run("fold_output_scales", module);
  run("check_indices_first", module);
  identify_products(module, run);
}

void identify_products(Module& module, const PassRunner& run) {
  const PrecisionOptions& precision = run.options().precision;
  if (precision.calibration || !precision.formats.empty() || !precision.channels.empty())
    run("name_products", module, [&] { return name_products(module, precision); });
}

bool lower_precision(Module& module, const PassRunner& run) {
  const PrecisionOptions& precision = run.options().precision;
  if (!precision.lowers())
    fail("lower_precision has no effect without quantize, format or a precision other than f32");
  const bool changed = run("lower_precision", module);
  if (changed || !precision.exempt.empty() || !precision.formats.empty()) return changed;
  if (precision.quantize)
    fail("quantize has no effect: the model has no product or table with float weights that fit blocks");
  fail("a precision of {} has no effect: the model has no product that can use it",
       format_name(format_of(precision.products)));
}

void form_kernels(Module& module, const PassRunner& run) {
  if (run.options().precision.lowers() && lower_precision(module, run)) simplify(module, run);

  // Simplifying from here on would undo what these arrange for the kernels.
  const auto for_cpu = [&](std::string_view pass) { return !run.targets().has_gpus() && run(pass, module); };
  for_cpu("use_winograd");
  for_cpu("use_integer_winograd");
  run("split_long_sums", module);
  run("keep_blocks_packed", module);
  run("pack_operands", module);
  run("hoist_invariants", module);
  run("merge_duplicates", module);
  if (for_cpu("widen_half_rows")) run("merge_duplicates", module);
  run("keep_weights_narrow", module);
  run("share_tied_weights", module);
  for_cpu("find_narrow_sums");
  run("narrow_products", module);
  run("keep_keys_narrow", module);
  for_cpu("track_ranges");
  run("extend_in_place", module);
  run("assemble_in_place", module);
  run("fuse", module);
}

void optimize(Module& module, const PassRunner& run) {
  check_exemptions(module, run.options().precision);
  canonicalize(module, run);
  check_product_names(module, run.options().precision);
  form_kernels(module, run);
}

}  // namespace kiln
