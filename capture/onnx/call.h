#pragma once

#include "kiln/capture/onnx/control/cases.h"
#include "kiln/capture/onnx/datum.h"
#include "kiln/capture/onnx/file/proto.h"
#include "kiln/capture/onnx/unknown_value.h"

namespace kiln::onnx {

class Scope;

/// One node, as the function that converts it sees it. An input or attribute that the function never
/// asks for makes the import fail, so that none can be ignored by accident.
class Call {
 public:
  Call(const NodeProto& node, Scope& scope);

  const NodeProto& proto() const { return node_; }
  int64_t opset() const;
  Scope& scope() const { return scope_; }
  /// Whether its f16 inputs come as f32.
  bool is_in_half_chain() const { return is_in_half_chain_; }

  bool has(size_t input) const;
  Tensor operator[](size_t input);
  OptionalTensor optional(size_t input) { return has(input) ? OptionalTensor((*this)[input]) : std::nullopt; }
  Tensors inputs();
  size_t input_count() const { return node_.inputs.size(); }
  /// Of any kind; absent if it is left out.
  Datum datum(size_t input);
  Sequence sequence(size_t input);
  /// From now on, this tensor stands for the input.
  void replace(size_t input, const Tensor& tensor);
  /// Whether the elements of an input that decides a shape are left for the run to find out.
  bool is_late(size_t input);
  /// One scalar for each element of such an input. Some may be known.
  Tensors elements(size_t input);
  /// The elements of an input that decides a shape. Late ones become new symbols.
  Shape dims(size_t input);
  /// The elements of an input that decides a rank or an axis.
  Ints ints(size_t input);
  std::vector<double> numbers(size_t input);
  /// The same for an input of one element.
  Dim dim(size_t input);
  int64_t integer(size_t input);
  double number(size_t input);

  /// Throws the question unless its answer is known, or has been assumed for this conversion of the node.
  bool decide(const Question& question);
  std::optional<bool> answer_to(const Question& question);

  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  /// An attribute; `T` is an alternative of AttributeProto::value.
  template <class T>
  const T* find(std::string_view name) {
    const AttributeProto* attribute = take_attribute(name);
    if (attribute && !std::holds_alternative<T>(attribute->value))
      fail("attribute '{}' has the wrong type", name);
    return attribute ? &std::get<T>(attribute->value) : nullptr;
  }
  template <class T>
  const T& required(std::string_view name) {
    const T* value = find<T>(name);
    if (value == nullptr) fail("attribute '{}' is missing", name);
    return *value;
  }
  int64_t integer(std::string_view name, int64_t otherwise) { return get(name, otherwise); }
  double number(std::string_view name, double otherwise) { return get(name, otherwise); }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  Ints ints(std::string_view name, const Ints& otherwise) { return get(name, otherwise); }
  /// An element type, which 0 also leaves to `otherwise`.
  DType dtype(std::string_view name, DType otherwise);
  /// A string that must be one of `choices`, and is the first by default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);

  /// A list that was the attribute `name` until it became an input in the opset `since`.
  std::optional<Shape> moved_dims(std::string_view name, size_t input, int64_t since);
  std::optional<Ints> moved_ints(std::string_view name, size_t input, int64_t since);

  /// For a setting that is supported only at its default, which a file may spell out.
  void assume(std::string_view name, int64_t usual);
  /// For what cannot change the results.
  void ignore(std::string_view attribute) { take_attribute(attribute); }
  void ignore(size_t input) { optional(input); }
  void expect_all_used() const;

 private:
  template <class T>
  T get(std::string_view name, const T& otherwise) {
    const T* value = find<T>(name);
    return value ? *value : otherwise;
  }
  const AttributeProto* take_attribute(std::string_view name);
  Array array(size_t input);

  const NodeProto& node_;
  Scope& scope_;
  bool is_in_half_chain_;
  std::vector<bool> used_inputs_;
  std::map<size_t, Tensor> replaced_inputs_;
  size_t answers_taken_ = 0;
  std::map<std::string_view, const AttributeProto*> attributes_;
  Names used_attributes_;
};

}  // namespace kiln::onnx
