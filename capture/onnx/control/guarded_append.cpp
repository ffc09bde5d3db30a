#include "kiln/capture/onnx/control/guarded_append.h"

#include <algorithm>

#include "kiln/capture/ops.h"

namespace kiln::onnx {
namespace {

/// The names around a graph that its outputs are, if it does nothing else.
std::optional<Names> passed_on(const GraphProto& graph) {
  if (!graph.initializers.empty() || !graph.sparse_initializers.empty()) return std::nullopt;
  std::map<std::string_view, std::string_view> origins;
  const auto origin_of = [&](std::string_view name) {
    return origins.contains(name) ? origins.at(name) : name;
  };
  for (const NodeProto& node : graph.nodes) {
    if (node.op_type != "Identity" || !node.domain.empty() || node.inputs.size() != 1 ||
        node.outputs.size() != 1)
      return std::nullopt;
    origins.emplace(node.outputs[0], origin_of(node.inputs[0]));
  }
  Names names;
  for (const ValueInfoProto& output : graph.outputs) names.push_back(origin_of(output.name));
  return names;
}

bool has_free_length(const Datum& datum) {
  const auto* sequence = std::get_if<Sequence>(&datum);
  return sequence && !sequence->list();
}

}  // namespace

std::optional<Data> as_guarded_append(Scope& scope, const Tensor& condition, const GraphProto& active,
                                      const GraphProto& idle, const Forms& forms) {
  const Names names = passed_on(idle).value_or(Names());
  Data initial;
  for (const std::string_view name : names) initial.push_back(scope.datum(name));
  if (std::ranges::none_of(initial, has_free_length)) return std::nullopt;
  // Each converts its branch a few more times, which would multiply in a deep nest.
  constexpr int64_t most_conversions = 1000;
  if (++scope.importing().guarded_appends > most_conversions) return std::nullopt;
  const auto trip = [&](Dim /*index*/, const Tensors& parts) {
    const Data carried = data_from(parts, forms);
    Scope inner = scope.nested();
    for (size_t i = 0; i < names.size(); ++i)
      if (has_free_length(initial[i]) && forms[i] == Form(initial[i]) && !inner.defines(names[i]))
        inner.define(names[i], carried[i]);
    return parts_of(inner.run_branch(active), forms);
  };
  return data_from(
      ops::repeat(ops::to_size(ops::cast(condition, DType::i64), 1), trip, parts_of(initial, forms)), forms);
}

}  // namespace kiln::onnx
