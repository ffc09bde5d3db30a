#include "kiln/compiler/pipeline.h"

#include <algorithm>
#include <array>

#include "kiln/compiler/precision.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/support/spelling.h"

namespace kiln {

std::span<const Pass> all_passes() {
  static constexpr auto passes = std::to_array<Pass>({
      {"inline_kernels", inline_kernels},
      {"drop_gradient_marks", drop_gradient_marks},
      {"reset_placement", reset_placement},
      {"check_numerics", check_numerics},
      {"remove_dead_code", remove_dead_code},
      {"merge_duplicates", merge_duplicates},
      {"fold_constants", fold_constants},
      {"simplify_views", simplify_views},
      {"simplify_arithmetic", simplify_arithmetic},
      {"recognize_norms", recognize_norms},
      {"recognize_gelu", recognize_gelu},
      {"recognize_softmax", recognize_softmax},
      {"recognize_attention", recognize_attention},
      {"hoist_slices", hoist_slices},
      {"assign_layouts", assign_layouts},
      {"pad_thin_convolutions", pad_thin_convolutions},
      {"fold_batch_norms", fold_batch_norms},
      {"check_indices_first", check_indices_first},
      {"use_winograd", use_winograd},
      {"split_long_sums", split_long_sums},
      {"pack_operands", pack_operands},
      {"hoist_invariants", hoist_invariants},
      {"assemble_in_place", assemble_in_place},
      {"fuse", fuse},
      {"keep_blocks_packed", keep_blocks_packed},
      {"use_integer_products", use_integer_products},
  });
  return passes;
}

const Pass& find_pass(std::string_view name) {
  std::vector<std::string> names;
  for (const Pass& pass : all_passes()) {
    if (pass.name == name) return pass;
    names.emplace_back(pass.name);
  }
  fail("{}", unknown_name("pass", name, names));
}

bool run_pass(const Pass& pass, Module& module, Monitor& monitor) {
  bool changed = false;
  {
    const TimedPhase phase(monitor, pass.name);
    for (Entry& entry : module.entries) changed |= apply_throughout(entry.graph, pass.run);
    if (changed) verify(module);
  }
  monitor.after_pass(pass.name, module);
  return changed;
}

namespace {

/// Runs passes by their functions.
struct Runner {
  Module& module;
  Monitor& monitor;

  bool operator()(bool (*pass)(Graph&)) const {
    return run_pass(*std::ranges::find(all_passes(), pass, &Pass::run), module, monitor);
  }

  void simplify() const {
    constexpr int most_rounds = 8;
    bool changed = true;
    for (int round = 0; changed && round < most_rounds; ++round) {
      changed = false;
      for (const auto pass : {fold_constants, simplify_views, simplify_arithmetic, merge_duplicates})
        changed |= (*this)(pass);
    }
  }
};

}  // namespace

void canonicalize(Module& module, Monitor& monitor) {
  const Runner run{module, monitor};
  run(drop_gradient_marks);
  run(remove_dead_code);
  run(inline_kernels);
  run(reset_placement);
  run(use_integer_products);
  run.simplify();
  run(recognize_norms);
  run(recognize_gelu);
  run(recognize_softmax);
  run(recognize_attention);
  run(hoist_slices);

  run(assign_layouts);
  run.simplify();
  // An input that is still channels first is best padded as it is.
  if (run(pad_thin_convolutions) && run(assign_layouts)) run.simplify();
  if (run(fold_batch_norms)) run.simplify();
  run(check_indices_first);
}

void form_kernels(Module& module, Monitor& monitor, const PrecisionOptions& precision) {
  const Runner run{module, monitor};
  if (precision.lowers() && lower_precision(module, precision)) {
    monitor.after_pass("lower_precision", module);
    run.simplify();
  } else if (precision.lowers() && precision.exempt.empty()) {
    fail("{} has no effect: the model has no {}", precision.quantize ? "quantize" : "a precision of bf16",
         precision.quantize ? "product or table with float weights that fit blocks"
                            : "product that can use it");
  }

  // Simplifying from here on would undo what these arrange for the kernels.
  run(use_winograd);
  run(split_long_sums);
  run(keep_blocks_packed);
  run(pack_operands);
  run(hoist_invariants);
  run(merge_duplicates);
  run(assemble_in_place);
  run(fuse);
}

void optimize(Module& module, Monitor& monitor, const PrecisionOptions& precision) {
  check_exemptions(module, precision);
  canonicalize(module, monitor);
  form_kernels(module, monitor, precision);
}

}  // namespace kiln
