#include "kiln/capture/onnx/file/node_order.h"

#include <unordered_map>
#include <unordered_set>

namespace kiln::onnx {
namespace {

/// The graph's nodes know their own needs already.
void add_outer_names(const GraphProto& graph, Names& needs) {
  std::unordered_set<std::string_view> known{""};
  for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
  for (const TensorProto& dense : graph.initializers) known.insert(dense.name);
  for (const SparseTensorProto& sparse : graph.sparse_initializers) known.insert(sparse.values.name);
  const auto use = [&](std::string_view name) {
    if (known.insert(name).second) needs.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.needs) use(name);
    known.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueInfoProto& output : graph.outputs) use(output.name);
}

}  // namespace

void put_in_order(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    NodeProto& node = nodes[i];
    for (const std::string_view name : node.inputs)
      if (!name.empty()) node.needs.push_back(name);
    for (const AttributeProto& attribute : node.attributes)
      if (const auto* graph = std::get_if<GraphProto>(&attribute.value)) add_outer_names(*graph, node.needs);
    for (const std::string_view name : node.outputs) producers.emplace(name, i);
  }

  enum class State : uint8_t { unseen, waiting, placed };
  struct Visit {
    size_t node;
    size_t next_need = 0;
  };
  std::vector<State> states(nodes.size());
  std::vector<NodeProto> ordered;
  ordered.reserve(nodes.size());
  for (size_t first = 0; first < nodes.size(); ++first)
    for (std::vector<Visit> path{{first}}; states[first] != State::placed;) {
      const size_t node = path.back().node, need = path.back().next_need++;
      states[node] = need < nodes[node].needs.size() ? State::waiting : State::placed;
      if (states[node] == State::placed) {
        ordered.push_back(std::move(nodes[node]));
        path.pop_back();
      } else if (const auto producer = producers.find(nodes[node].needs[need]); producer != producers.end()) {
        if (states[producer->second] == State::waiting)
          fail("{}: '{}' depends on itself", name_of(nodes[node]), producer->first);
        if (states[producer->second] == State::unseen) path.push_back({producer->second});
      }
    }
  nodes = std::move(ordered);
}

std::string name_of(const NodeProto& node) {
  if (!node.name.empty()) return std::string(node.name);
  return fmt::format("{}({})", node.op_type, node.outputs.empty() ? "" : node.outputs[0]);
}

}  // namespace kiln::onnx
