#include "kiln/capture/onnx/unknown_value.h"

#include "kiln/capture/recording.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/support/dimension_names.h"

namespace kiln::onnx {

UnknownValue::UnknownValue(const Tensor& tensor) : source(Recording::current().source()) {
  constexpr int64_t most_small_elements = 64;
  Recording& recording = Recording::current();
  std::set<const Value*> seen;
  for (std::vector<const Value*> pending{recording.value_of(tensor)}; !pending.empty();) {
    const Value* value = recording.origin_of(pending.back());
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (const Node* node = value->producer()) {
      const Op& op = node->op();
      pending.insert(pending.end(), node->operands().begin(), node->operands().end());
      is_computed |=
          !(node->operands().empty() || is_view(op) || op.as<Cast>() || op.as<Concat>() || op.as<Gather>());
      for (const Dim symbol : free_symbols(op)) {
        arises_in_run |= recording.is_late(symbol);
        dimensions.emplace(declared_name(*symbol.symbol_name()));
      }
    } else if (recording.is_input(value)) {
      inputs.insert(recording.name_of(value));
      needs_large_inputs |= !provably_at_most(value->type().elements(), most_small_elements);
    } else {
      arises_in_run = true;
    }
  }
}

}  // namespace kiln::onnx
