#include "kiln/lowering/tables.h"

#include <algorithm>

#include "kiln/ir/analysis/kernel_body.h"

namespace kiln::lowering {

fb::ElementType element_type(DType dtype, const std::string& tensor) {
  const auto type = static_cast<fb::ElementType>(dtype);
  if (type > fb::ElementType::MAX)
    fail("{} has the type {}, which a .kiln file can hold only in constants", tensor, to_string(dtype));
  return type;
}

fb::SymbolT describe_symbol(Dim symbol) {
  return {.name = *symbol.symbol_name(), .min = symbol.bounds().min, .max = symbol.bounds().max};
}

uint32_t ModuleTables::kernel_number(const ScheduledKernel& kernel, int overlay, size_t shader) {
  const auto [found, is_new] = kernel_numbers.try_emplace({&kernel, overlay, shader}, kernels.size());
  if (is_new) {
    const Node* anchor = KernelBody(*kernel.body).anchor;
    kernel_names.push_back(fmt::format("{}_{}", anchor ? anchor->op().name() : "map", kernels.size()));
    kernels.push_back({&kernel, shader});
    kernel_overlays.push_back(overlay);
  }
  return found->second;
}

uint32_t ModuleTables::variable_number(const std::string& name) const {
  return std::ranges::find(module.variables, name, &Variable::name) - module.variables.begin();
}

int ModuleTables::remote_buffer_number(const std::string& name) const {
  const auto found = remote_buffers.find(name);
  return found == remote_buffers.end() ? -1 : static_cast<int>(std::distance(remote_buffers.begin(), found));
}

std::pair<uint32_t, uint64_t> ModuleTables::place_constant(const Literal& value, bool is_remote) {
  if (is_remote) return {remote_segment, segments[remote_segment].offset_of(value)};
  // On a GPU a segment is one allocation, and Vulkan promises none that is larger than this.
  const uint64_t room = schedules.gpus().empty() ? UINT64_MAX : uint64_t{1} << 30;
  uint32_t number = weight_segment;
  while (number < segments.size() && (number == remote_segment || !segments[number].can_hold(value, room)))
    ++number;
  if (number == segments.size()) segments.emplace_back(/*is_remote=*/false);
  return {number, segments[number].offset_of(value)};
}

uint32_t ModuleTables::number_in(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
  return std::ranges::find(names, name) - names.begin();
}

EntryTables::EntryTables(ModuleTables& module, const Graph& graph, fb::EntryT& out)
    : module(module), out(out), late(graph), expression(out.expressions, input_symbols(graph)) {}

uint32_t EntryTables::define(Dim symbol) {
  append(out.late_symbols) = describe_symbol(symbol);
  return expression.define(symbol);
}

const ArenaLayout& EntryTables::layout_of(const Plan& plan) {
  if (const auto known = layouts_.find(&plan); known != layouts_.end()) return known->second;
  const ExpressionTable::Id zero = expression(0);
  const std::vector zeros(plan.buffers.size(), zero);
  ArenaLayout layout{zeros, zeros, zero};
  std::vector<ExpressionTable::Id> ends = zeros;
  for (const size_t index : plan.arena) {
    const Buffer& buffer = plan.buffers[index];
    ExpressionTable::Id &offset = layout.offsets[index], &size = layout.sizes[index];
    for (const size_t below : buffer.lies_above) offset = expression.combine(DimOp::max, offset, ends[below]);
    for (const auto& body : buffer.bodies)
      size = expression.combine(DimOp::max, size, layout_of(*body).bytes);
    if (!buffer.is_frame()) size = expression(buffer.room());
    const auto padded =
        buffer.is_frame() ? expression.round_up(size, buffer_alignment) : expression(aligned(buffer.room()));
    ends[index] = expression.combine(DimOp::add, offset, padded);
    layout.bytes = expression.combine(DimOp::max, layout.bytes, expression.combine(DimOp::add, offset, size));
  }
  return layouts_[&plan] = std::move(layout);
}

fb::CheckT EntryTables::describe(const Check& check) {
  const auto relation = check.relation == Check::Relation::equal ? fb::Relation::Equal : fb::Relation::AtMost;
  return {.left = expression(check.left),
          .relation = relation,
          .right = expression(check.right),
          .text = to_string(check),
          .reason = check.reason,
          .source = check.source};
}

Place EntryTables::start_of(fb::Space space, uint32_t index) {
  return {fb::Address(space, index, /*offset=*/expression(0))};
}

}  // namespace kiln::lowering
