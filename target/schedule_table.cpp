#include "kiln/target/schedule_table.h"

#include "kiln/ir/module.h"
#include "kiln/ir/primitives/fused.h"

namespace kiln {

namespace {

Body with_numbered_symbols(const Body& body) {
  std::map<std::string, Dim> numbered;
  for (const Dim symbol : all_symbols(*body))
    if (symbol != Fused::start_symbol())
      numbered.emplace(*symbol.symbol_name(),
                       Dim::symbol(fmt::format("#{:06}", numbered.size()), symbol.bounds()));
  return numbered.empty() ? body : std::make_shared<Graph>(clone(*body, numbered));
}

}  // namespace

std::map<std::string, Dim> ScheduledKernel::symbols_in(const Graph& other) const {
  const Shape own = all_symbols(*body), others = all_symbols(other);
  std::map<std::string, Dim> renamed;
  for (size_t i = 0; i < own.size(); ++i)
    if (own[i] != others[i]) renamed.emplace(*own[i].symbol_name(), others[i]);
  return renamed;
}

const ScheduledKernel& ScheduleTable::operator[](const Body& body) {
  if (const auto met = met_.find(Fused{body}); met != met_.end()) return *met->second;
  const Op key = Fused{with_numbered_symbols(body)};
  auto known = kernels_.find(key);
  if (known == kernels_.end()) {
    ScheduledKernel kernel{body};
    const KernelBody parts(*body);
    for (const Cpu* cpu : cpus_) kernel.schedules.push_back(choose_schedule(parts, *cpu));
    for (const Gpu* gpu : gpus_) kernel.gpu_schedules.push_back(choose_schedule(parts, *gpu));
    known = kernels_.emplace(key, std::move(kernel)).first;
  }
  return *(met_[Fused{body}] = &known->second);
}

}  // namespace kiln
