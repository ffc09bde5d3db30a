#include "kiln/capture/onnx/operators.h"

#include "kiln/capture/import_errors.h"
#include "kiln/capture/onnx/file/node_order.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/support/limits.h"

namespace kiln::onnx {
namespace {

const std::map<std::string_view, int64_t> newest_opsets{{"", 29}, {"ai.onnx.ml", 5}, {"com.microsoft", 1}};

/// By name, and by the opset in which each gives way to the next.
using Table = std::map<std::pair<std::string_view, int64_t>, Operator>;

Table all_operators() {
  Table table;
  for (const auto family : {elementwise_operators,
                            indexing_operators,
                            network_operators,
                            reduction_operators,
                            shape_operators,
                            quantization_operators,
                            sampling_operators,
                            attention_operators,
                            control_operators,
                            recurrent_operators,
                            window_operators,
                            scattering_operators,
                            ordering_operators,
                            signal_operators,
                            random_operators,
                            sequence_operators,
                            bit_operators,
                            text_operators,
                            region_operators,
                            product_operators,
                            legacy_operators,
                            packed_weight_operators,
                            contrib_fused_operators,
                            contrib_attention_operators,
                            contrib_quantization_operators,
                            contrib_weight_operators,
                            contrib_tensor_operators,
                            ml_feature_operators,
                            ml_label_operators,
                            ml_linear_operators,
                            ml_svm_operators,
                            ml_tree_operators})
    for (const Operator& row : family()) table.emplace(std::pair(row.name, row.until), row);
  return table;
}

const Operator* find_row(std::string_view name, int64_t opset) {
  static const Table table = all_operators();
  const auto found = table.upper_bound({name, opset});
  return found != table.end() && found->second.name == name ? &found->second : nullptr;
}

std::string qualified_type(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

/// Looks at every node that the model's graph can reach.
class Survey {
 public:
  explicit Survey(const ModelProto& model) : model_(model) { visit(model.graph.nodes, model.opsets, 0); }

  const UnsupportedOperators& unsupported() const { return unsupported_; }

 private:
  /// Gives their number once functions are inlined, which a few lines of a file can make astronomical.
  int64_t visit(const std::vector<NodeProto>& nodes, const Opsets& opsets, int depth) {
    if (depth > deepest_nesting) fail("subgraphs and calls are nested more than {} deep", deepest_nesting);
    int64_t count = std::ssize(nodes);
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attributes)
        if (const auto* graph = std::get_if<GraphProto>(&attribute.value))
          count += visit(graph->nodes, opsets, depth + 1);
      if (const FunctionProto* function = find_function(model_, node)) {
        if (!inlined_nodes_.contains(function))
          inlined_nodes_.emplace(function, visit(function->nodes, function->opsets, depth + 1));
        count += inlined_nodes_.at(function);
      } else if (!newest_opsets.contains(node.domain) ||
                 !find_operator(node, opset_of(node.domain, opsets))) {
        unsupported_.add(qualified_type(node), name_of(node));
      }
    }
    if (count > most_nodes)
      fail("a graph may have at most {} nodes, with those of its functions", most_nodes);
    return count;
  }

  const ModelProto& model_;
  std::map<const FunctionProto*, int64_t> inlined_nodes_;
  UnsupportedOperators unsupported_;
};

}  // namespace

int64_t opset_of(std::string_view domain, const Opsets& opsets) {
  const int64_t newest = newest_opsets.at(domain),
                stated = opsets.contains(domain) ? opsets.at(domain) : newest;
  if (stated < 1 || stated > newest)
    fail("expected an opset from 1 to {}{}{}, got {}; onnx.version_converter can convert the model", newest,
         domain.empty() ? "" : " of ", domain, stated);
  return stated;
}

const Operator* find_operator(const NodeProto& node, int64_t opset) {
  return find_row(qualified_type(node), opset);
}

Results convert_as(std::string_view name, Call& node) {
  return find_row(name, newest_opsets.at(""))->convert(node);
}

void expect_supported(const ModelProto& model) {
  const std::string list = Survey(model).unsupported().text();
  if (list.find("com.microsoft.nchwc.") != std::string::npos)
    fail(
        "ONNX Runtime has laid this model's filters out for one CPU, and the file does not say how; use the "
        "original, or save it at the level ORT_ENABLE_EXTENDED");
  if (!list.empty()) fail("unsupported ONNX operators: {}", list);
}

}  // namespace kiln::onnx
