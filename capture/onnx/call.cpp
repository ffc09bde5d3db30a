#include "kiln/capture/onnx/call.h"

#include <algorithm>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/sizes.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln::onnx {
namespace {

/// Of sizes that the run computes. Each takes several nodes, and only a split has more than a few.
constexpr int64_t longest_list = 4096;

template <class T>
T only_element(const std::vector<T>& values, size_t input) {
  if (values.size() != 1) fail("expected one element in input {}, got {}", input, values.size());
  return values[0];
}

/// Looks through a concatenation, whose pieces are often known.
void append_elements(const Tensor& x, Tensors& elements) {
  Recording& recording = Recording::current();
  const Value* value = recording.value_of(x);
  if (value->made_by<Concat>() && x.rank() == 1) {
    for (Value* piece : value->producer()->operands()) append_elements(recording.tensor_of(piece), elements);
    return;
  }
  const Dim count = x.type().elements();
  if (!count.is_constant()) fail("a rank cannot depend on the size {}", count);
  if (count.constant() > longest_list) fail("expected at most {} sizes, got {}", longest_list, count);
  for (int64_t i = 0; i < count.constant(); ++i) elements.push_back(ops::select(ops::flatten(x), 0, i));
}

}  // namespace

Call::Call(const NodeProto& node, Scope& scope)
    : node_(node),
      scope_(scope),
      is_in_half_chain_(scope.half_chains().includes(node, scope)),
      used_inputs_(node.inputs.size()),
      attributes_(scope.attributes_of(node)) {}

int64_t Call::opset() const { return opset_of(node_.domain, scope_.opsets()); }

bool Call::has(size_t input) const {
  return input < node_.inputs.size() && scope_.is_given(node_.inputs[input]);
}

Tensor Call::operator[](size_t input) {
  if (!has(input)) fail("input {} of {} is missing", input, node_.op_type);
  used_inputs_[input] = true;
  if (replaced_inputs_.contains(input)) return replaced_inputs_.at(input);
  const Tensor x = scope_.tensor(node_.inputs[input]);
  return is_in_half_chain_ ? scope_.half_chains().unrounded(node_.inputs[input], x) : x;
}

Tensors Call::inputs() {
  Tensors all{(*this)[0]};
  for (size_t i = 1; i < node_.inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Datum Call::datum(size_t input) {
  if (!has(input)) return Absent{};
  used_inputs_[input] = true;
  const Datum found = scope_.datum(node_.inputs[input]);
  const bool is_changed =
      replaced_inputs_.contains(input) || (is_in_half_chain_ && std::holds_alternative<Tensor>(found));
  return is_changed ? (*this)[input] : found;
}

Sequence Call::sequence(size_t input) {
  const Datum found = datum(input);
  if (!std::holds_alternative<Sequence>(found))
    fail("expected a sequence as input {} of {}", input, node_.op_type);
  return std::get<Sequence>(found);
}

void Call::replace(size_t input, const Tensor& tensor) { replaced_inputs_.insert_or_assign(input, tensor); }

std::optional<bool> Call::answer_to(const Question& question) {
  if (const auto known = ops::known_array(question.condition)) return known->values<int64_t>()[0] != 0;
  const std::vector<bool> assumed = scope_.decisions_of(node_);
  return answers_taken_ < assumed.size() ? std::optional<bool>(assumed[answers_taken_++]) : std::nullopt;
}

bool Call::decide(const Question& question) {
  if (const auto answer = answer_to(question)) return *answer;
  throw Question(question);
}

void Call::assume(std::string_view name, int64_t usual) {
  if (const int64_t given = integer(name, usual); given != usual)
    fail("{} {} of {} is not supported", name, given, node_.op_type);
}

Array Call::array(size_t input) {
  if (auto known = ops::known_array((*this)[input])) return *known;
  throw UnknownValue((*this)[input]);
}

bool Call::is_late(size_t input) {
  const Tensor x = (*this)[input];
  if (ops::known_dims(x) || ops::known_array(x)) return false;
  const UnknownValue unknown(x);
  if (unknown.arises_in_run || unknown.inputs.empty()) return true;
  return unknown.is_computed && (unknown.needs_large_inputs || !scope_.may_freeze());
}

Tensors Call::elements(size_t input) {
  Tensors all;
  append_elements((*this)[input], all);
  return all;
}

Shape Call::dims(size_t input) {
  if (const auto known = ops::known_dims((*this)[input])) return *known;
  if (!is_late(input)) return to_shape(ints(input));
  Shape sizes;
  for (const Tensor& element : elements(input)) sizes.push_back(ops::to_dim(ops::cast(element, DType::i64)));
  return sizes;
}

Ints Call::ints(size_t input) { return array(input).values<int64_t>(); }
std::vector<double> Call::numbers(size_t input) { return array(input).values<double>(); }
Dim Call::dim(size_t input) { return only_element(dims(input), input); }
int64_t Call::integer(size_t input) { return only_element(ints(input), input); }
double Call::number(size_t input) { return only_element(numbers(input), input); }

DType Call::dtype(std::string_view name, DType otherwise) {
  const int64_t data_type = integer(name, 0);
  return data_type == 0 ? otherwise : dtype_of(data_type);
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view chosen = get(name, *choices.begin());
  if (std::ranges::count(choices, chosen) == 0)
    fail("{} '{}' of {} is not supported", name, chosen, node_.op_type);
  return chosen;
}

std::optional<Shape> Call::moved_dims(std::string_view name, size_t input, int64_t since) {
  if (opset() >= since) return has(input) ? std::optional(dims(input)) : std::nullopt;
  const Ints* list = find<Ints>(name);
  return list ? std::optional(to_shape(*list)) : std::nullopt;
}

std::optional<Ints> Call::moved_ints(std::string_view name, size_t input, int64_t since) {
  if (opset() >= since) return has(input) ? std::optional(ints(input)) : std::nullopt;
  const Ints* list = find<Ints>(name);
  return list ? std::optional(*list) : std::nullopt;
}

const AttributeProto* Call::take_attribute(std::string_view name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  used_attributes_.push_back(found->first);
  return found->second;
}

void Call::expect_all_used() const {
  for (const auto& [name, attribute] : attributes_)
    if (std::ranges::count(used_attributes_, name) == 0)
      fail("attribute '{}' of {} is not supported at opset {}", name, node_.op_type, opset());
  for (size_t input = 0; input < used_inputs_.size(); ++input)
    if (has(input) && !used_inputs_[input])
      fail("input {} of {} is not supported at opset {}", input, node_.op_type, opset());
}

}  // namespace kiln::onnx
