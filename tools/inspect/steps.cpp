#include "kiln/tools/inspect/steps.h"

#include <fmt/core.h>

#include "kiln/exec_format/addresses.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/route.h"
#include "kiln/support/concat.h"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {
namespace {

/// Such as "input 0" or "arena+512".
std::string text_of(const fb::Address& address, std::span<const int64_t> values) {
  const bool is_alone = address.space() == fb::Space::Arena || address.space() == fb::Space::Replica;
  const int64_t offset = values[address.offset()];
  return concat({lower_case(EnumNameSpace(address.space())), is_alone ? "" : concat({" ", address.index()}),
                 offset == 0 ? "" : concat({"+", offset})});
}

std::string action_of(const fb::Executable& file, const fb::Step& step) {
  const std::string action = lower_case(EnumNameAction(step.action_type()));
  if (const fb::Launch* launch = step.action_as_Launch())
    return concat({action, " ", file.kernel_names()->Get(launch->kernel())->string_view()});
  const uint32_t governed = exec_format::governed_steps(step);
  return governed == 0 ? action : concat({action, " over the next ", governed});
}

Table table_of_steps(const fb::Executable& file, const fb::Entry& entry, std::span<const int64_t> values) {
  Table table("><<<");
  table.add({"step", "action", "reads", "writes"});
  for (int number = 0; const fb::Step* step : *entry.steps()) {
    std::vector<std::string> read, written;
    exec_format::for_each_address(*step, [&](const fb::Address& address, bool may_write) {
      (may_write ? written : read).push_back(text_of(address, values));
    });
    table.add(
        {std::to_string(number++), action_of(file, *step), comma_separated(read), comma_separated(written)});
  }
  return table;
}

}  // namespace

void print_steps(const fb::Executable& file, const fb::Entry& entry, const DimensionValues& dims) {
  const exec_format::Route route(entry);
  for (int number = 0; const auto& stage : route.stages) {
    const auto values =
        exec_format::evaluate(stage.entry, choose_dimensions(stage.entry, those_of(stage.entry, dims)));
    table_of_steps(file, stage.entry, values)
        .print(route.stages.size() == 1 ? "Steps" : concat({"Steps of stage ", number++}));
  }
}

}  // namespace kiln::tools
