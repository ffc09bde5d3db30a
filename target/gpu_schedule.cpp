#include "kiln/target/gpu_schedule.h"

#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/primitives/all.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

template <class P>
concept OnlyForCpus =
    std::same_as<P, RoundRows> || std::same_as<P, WinogradInput> || std::same_as<P, WinogradFilter> ||
    std::same_as<P, WinogradProduct> || std::same_as<P, WinogradOutput>;

/// A broadcast or a block format lets an expression have more elements than any buffer has bytes.
Dim largest_count(const KernelBody& body) {
  Dim count = body.scatter ? body.result->type().elements() : 0;
  for (const Node* node : body.graph.nodes())
    if (node->as<Dequantize>()) count = max(count, node->result()->type().elements());
  if (!body.anchor) return count;
  if (const Ints* axes = body.anchor->op().row_axes())
    return max(count, product(pick(body.anchor->operand(0)->shape(), *axes)));
  for (const Value* operand : body.anchor->operands())
    for (const Dim size : operand->shape()) count = max(count, size);
  return count;
}

GpuSchedule shaders_of(const KernelBody& body, const Gpu& gpu) {
  if (!body.anchor) return body.scatter ? scatter_shaders(body) : map_shaders(body);
  return visit_primitive(body.anchor->op(), [&]<class P>(const P& op) -> GpuSchedule {
    if constexpr (Anchor<P> && !OnlyForCpus<P>)
      return shaders_for(op, body, gpu);
    else
      throw std::logic_error("a kernel is built around a primitive that has no shader");
  });
}

}  // namespace

std::string_view ShaderSchedule::family_name() const {
  return std::visit([](const auto& schedule) { return schedule.name; }, family);
}

std::optional<std::string> why_not_on_gpu(const Node& node) {
  const bool is_for_cpus = visit_primitive(node.op(), []<class P>(const P&) { return OnlyForCpus<P>; }) ||
                           (node.as<Widen>() && node.operand(0)->dtype() == DType::i16) ||
                           (node.as<Update>() && node.as<Update>()->tracks_range);
  if (!is_for_cpus) return std::nullopt;
  return fmt::format("this {} has been optimised for CPUs; compile the model that it came from",
                     node.op().name());
}

std::optional<std::string> why_too_large_for_gpu(const Node& kernel) {
  for (const Value* tensor : joined(kernel.operands(), kernel.results()))
    if (tensor->type().bytes().bounds().min > exec_format::largest_gpu_tensor)
      return fmt::format("a tensor must be smaller than 2 GiB, and {} is not", tensor->type());
  if (largest_count(KernelBody(*kernel.as<Fused>()->body)).bounds().min > exec_format::largest_gpu_tensor)
    return "a kernel counts in 32 bits, and this one goes through too many elements";
  return std::nullopt;
}

GpuSchedule choose_schedule(const KernelBody& body, const Gpu& gpu) {
  GpuSchedule schedule = shaders_of(body, gpu);
  schedule.largest_count = largest_count(body);
  return schedule;
}

}  // namespace kiln
