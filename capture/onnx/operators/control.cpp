#include "kiln/capture/onnx/control/branches.h"
#include "kiln/capture/onnx/control/guarded_append.h"
#include "kiln/capture/onnx/control/loop.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results choose_branch(Call& node) {
  const auto& if_true = node.required<GraphProto>("then_branch");
  const auto& if_false = node.required<GraphProto>("else_branch");
  const auto convert = [&](bool side) { return node.scope().run_branch(side ? if_true : if_false); };
  const Question question{reshape(cast(node[0], DType::boolean), {}), std::nullopt, "its branch is taken"};
  if (const auto side = node.answer_to(question)) return convert(*side);
  const Branches branches(question.condition, convert);
  if (branches.only_side()) return branches.join();
  for (size_t i = 0; i < branches.result_count(); ++i)
    if (branches.differ_in_rank(i)) throw Question(question);
  const Tensor& holds = question.condition;
  if (auto data = as_guarded_append(node.scope(), holds, if_true, if_false, branches.forms())) return *data;
  if (auto data = as_guarded_append(node.scope(), ~holds, if_false, if_true, branches.forms())) return *data;
  return branches.join();
}

/// One of Scan's lists, which has a zero for each tensor by default.
Ints setting(Call& node, std::string_view name, size_t count) {
  Ints values = node.ints(name, Ints(count));
  if (values.size() != count) fail("expected {} values in {}, got {}", count, name, values.size());
  return values;
}

Results scan_sequences(Call& node) {
  const auto& body = node.required<GraphProto>("body");
  const bool is_batched = node.opset() < 9;
  Tensors inputs;
  for (size_t i = 0; i < body.inputs.size(); ++i) inputs.push_back(node[i + (is_batched ? 1 : 0)]);
  const int64_t scanned = node.required<int64_t>("num_scan_inputs"), carried = std::ssize(inputs) - scanned;
  if (scanned < 1 || carried < 0 || carried > std::ssize(body.outputs))
    fail("the body cannot have {} scan inputs", scanned);
  const size_t stacked = body.outputs.size() - carried;
  const Ints input_axes = setting(node, "scan_input_axes", scanned);
  const Ints input_directions = setting(node, is_batched ? "directions" : "scan_input_directions", scanned);
  const Ints output_axes = setting(node, "scan_output_axes", stacked);
  const Ints output_directions = setting(node, "scan_output_directions", stacked);

  const auto directed = [](const Tensor& x, int64_t direction) { return direction == 0 ? x : flip(x, {0}); };
  const auto step = [&](const Tensors& arguments) {
    Tensors outputs = tensors_in(node.scope().run_nested(body, {arguments.begin(), arguments.end()}));
    for (size_t i = carried; i < outputs.size(); ++i) outputs[i] = as_declared(outputs[i], body.outputs[i]);
    return outputs;
  };
  const auto scan_one = [&](const Tensors& arguments) {
    Tensors sequences = part(arguments, carried);
    for (size_t i = 0; i < sequences.size(); ++i)
      sequences[i] = directed(moveaxis(sequences[i], input_axes[i], 0), input_directions[i]);
    Tensors results = scan(step, part(arguments, 0, carried), sequences);
    for (size_t i = 0; i < stacked; ++i)
      results[carried + i] =
          moveaxis(directed(results[carried + i], output_directions[i]), 0, output_axes[i]);
    return results;
  };
  return is_batched ? scan(scan_one, {}, inputs) : scan_one(inputs);
}

}  // namespace

Operators control_operators() {
  return {
      // An optional that is no input or output of the model is what it holds, or is left out.
      {"Optional",
       [](Call& node) -> Results {
         node.ignore("type");
         return node.datum(0);
       }},
      {"OptionalGetElement", [](Call& node) -> Results { return node.datum(0); }},
      {"OptionalHasElement",
       [](Call& node) -> Results { return ops::full({}, !std::holds_alternative<Absent>(node.datum(0))); }},
      {"If", choose_branch},
      {"Loop", [](Call& node) -> Results { return convert_loop(node); }},
      {"Scan", scan_sequences},
  };
}

}  // namespace kiln::onnx
