#include "kiln/target/schedule_table.h"

#include "kiln/ir/primitives/fused.h"

namespace kiln {

const ScheduledKernel& ScheduleTable::operator[](const Body& body) {
  const Op key = Fused{body};
  if (const auto known = kernels_.find(key); known != kernels_.end()) return known->second;
  ScheduledKernel kernel{body};
  const KernelBody parts(*body);
  for (const Cpu* cpu : cpus_) kernel.schedules.push_back(choose_schedule(parts, *cpu));
  return kernels_.emplace(key, std::move(kernel)).first->second;
}

}  // namespace kiln
