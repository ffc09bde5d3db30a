#include "kiln/scheduler/aliases.h"

#include <algorithm>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/remote.h"

namespace kiln {
namespace {

std::vector<Effect> effects_on(const Node& node, const std::string& variable) {
  std::vector<Effect> effects = node.op().effects();
  std::erase_if(effects, [&](const Effect& effect) {
    return !effect.resource.may_overlap({Resource::Kind::variable, variable});
  });
  return effects;
}

}  // namespace

Alias alias_kind(const Node& node, size_t operand, size_t result) {
  if (is_alias(node.op())) return Alias::read_only;
  const auto* fused = node.as<Fused>();
  const bool is_carried = is_loop(node.op()) && operand == result;
  if (!(fused && result == 0) && !is_carried) return Alias::none;
  const bool keeps_size = node.operand(operand)->type().bytes() == node.result(result)->type().bytes();
  if (!keeps_size && !is_carried) return Alias::none;
  for (size_t other = 0; other < node.operands().size(); ++other)
    if (other != operand && viewed_value(node.operand(other)) == viewed_value(node.operand(operand)))
      return Alias::none;
  if (is_carried) return keeps_size ? Alias::read_write : Alias::resized;
  return KernelBody(*fused->body).may_overwrite(static_cast<int>(operand)) ? Alias::read_write : Alias::none;
}

bool is_alias(const Op& op) { return op.as<Reshape>() || op.as<IoTileCopy>() || op.as<Checkpoint>(); }

const Value* viewed_value(const Value* value) {
  while (value->producer() && is_alias(value->producer()->op())) value = value->operand(0);
  return value;
}

bool touches_variable(const Node& node, const std::string& variable) {
  return !effects_on(node, variable).empty();
}

bool changes_variable(const Node& node, const std::string& variable) {
  return std::ranges::any_of(effects_on(node, variable),
                             [](const Effect& effect) { return effect.kind != Effect::Kind::read; });
}

}  // namespace kiln
