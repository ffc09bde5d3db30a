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

/// What tells the step from others of its action, beside its addresses.
std::string detail_of(const fb::Executable& file, const fb::Step& step, std::span<const int64_t> values) {
  if (const fb::Launch* launch = step.action_as_Launch())
    return file.kernel_names()->Get(launch->kernel())->str();
  if (const fb::HostCall* call = step.action_as_HostCall())
    return file.functions()->Get(call->function())->str();
  if (const fb::Check* check = step.action_as_Check()) return check->text()->str();
  if (const fb::Call* call = step.action_as_Call()) return concat({"step ", call->subroutine()});
  if (const fb::Wait* wait = step.action_as_Wait()) return concat({"for step ", wait->transfer()});
  if (const fb::Transfer* transfer = step.action_as_Transfer())
    return concat(
        {counted(values[transfer->bytes()], "byte"), transfer->on_io_worker() ? " on an IO worker" : ""});
  const uint32_t governed = exec_format::governed_steps(step);
  return governed == 0 ? "" : concat({"over the next ", governed});
}

Table table_of_steps(const fb::Executable& file, const fb::Entry& entry, std::span<const int64_t> values) {
  Table table("><<<");
  table.add({"step", "action", "reads", "writes"});
  for (int number = 0; const fb::Step* step : *entry.steps()) {
    std::vector<std::string> read, written;
    exec_format::for_each_address(*step, [&](const fb::Address& address, bool may_write) {
      (may_write ? written : read).push_back(text_of(address, values));
    });
    const std::string action =
        concat({lower_case(EnumNameAction(step->action_type())), " ", detail_of(file, *step, values)});
    table.add({std::to_string(number++), action, comma_separated(read), comma_separated(written)});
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
