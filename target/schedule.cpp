#include "kiln/target/schedule.h"

#include "kiln/ir/primitives/all.h"
#include "kiln/target/families/families.h"

namespace kiln {

std::string_view KernelSchedule::family_name() const {
  return std::visit([](const auto& schedule) { return schedule.name; }, family);
}

KernelSchedule choose_schedule(const KernelBody& body, const Cpu& cpu) {
  if (!body.anchor) return body.scatter ? schedule_scatter(body, cpu) : schedule_map(body, cpu);
  return visit_primitive(body.anchor->op(), [&]<class P>(const P& op) -> KernelSchedule {
    if constexpr (Anchor<P>)
      return schedule_anchor(op, body, cpu);
    else
      throw std::logic_error("a kernel is built around a primitive that is no anchor");
  });
}

void refuse_packing(const Node& anchor) {
  fail("{}: the operands of {} are packed in ways that do not match", anchor.source(), anchor.op().name());
}

void expect_unpacked_operands(const Node& anchor) {
  for (const Value* operand : anchor.operands())
    if (operand->producer() && unpacks(operand->producer()->op())) refuse_packing(anchor);
}

}  // namespace kiln
