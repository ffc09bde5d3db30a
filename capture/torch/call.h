#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/capture/tensor.h"
#include "kiln/capture/torch/file/program.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln::torch {

class Scope;

/// A node, as the function that converts it sees it. Arguments go by their names in the op's schema. The
/// export leaves out those at their defaults, so each reader takes the default; None counts as left out.
/// An argument that nothing reads is an error, so no mode can be ignored by accident.
class Call {
 public:
  Call(const FxNode& node, Scope& scope);

  bool has(std::string_view name) { return find(name) != nullptr; }
  bool is_text(std::string_view name) { return has(name) && get(name).as<std::string>(); }
  bool is_tensor(std::string_view name) { return has(name) && get(name).as<TensorName>(); }
  /// Null unless the argument is written out as a float.
  const double* literal_real(std::string_view name) { return get(name).as<double>(); }
  bool is_in_place() const { return node_.target.find("_.") != std::string::npos; }
  /// For arguments that cannot change the result, or that its stated type already reflects.
  void skip(std::initializer_list<std::string_view> names);
  /// Throws an Error that says that this use of the op is not supported.
  [[noreturn]] void refuse(std::string_view what) const;

  /// The first argument, which schemas call `self` or `input`.
  Tensor self();
  Tensor tensor(std::string_view name) { return operand(name); }
  OptionalTensor optional_tensor(std::string_view name);
  Tensors tensors(std::string_view name);
  std::vector<OptionalTensor> optional_tensors(std::string_view name);
  /// A tensor or a number.
  Operand operand(std::string_view name);
  /// The same in a given type. As in PyTorch, an integer that does not fit wraps.
  Tensor converted(std::string_view name, DType dtype);
  /// The same, in the type that the result is computed in: its own, or f32 for a half type.
  Tensor promoted(std::string_view name);
  /// A real or complex tensor or number, with its two parts along a last axis.
  Tensor complex(std::string_view name);
  bool is_complex(std::string_view name);
  /// From now on, operands and results are their real (0) or their imaginary (1) parts.
  void choose_part(int64_t part) { part_ = part; }
  /// From now on, a tensor without axes has one.
  void take_scalars_as_vectors() { takes_scalars_as_vectors_ = true; }
  /// The elements of `self`'s storage that the result is stated to cover.
  Tensor result_from_storage();
  /// Where `self` lies in its storage.
  IndexMap self_layout() const;
  /// Says that PyTorch's result would differ if `self` had other strides.
  void depend_on_layout();

  bool flag(std::string_view name, bool otherwise = false);
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  double real(std::string_view name, std::optional<double> otherwise = {});
  std::string text(std::string_view name, std::string_view otherwise = {});
  Dim dim(std::string_view name, std::optional<Dim> otherwise = {});
  /// These take a lone number as a list of one, and give an empty list by default.
  Shape dims(std::string_view name);
  Ints integers(std::string_view name);
  std::vector<double> reals(std::string_view name);

  /// What the export states about the results. `dtype` stands for the argument of that name too.
  DType dtype();
  Shape shape(size_t result = 0) const;
  size_t result_count() const { return results_.size(); }
  bool gives_complex() const;
  bool gives_scalar(size_t result) const;
  /// PyTorch gives one for a result that was not asked for.
  bool gives_empty_vector(size_t result) const;

  Tensor random_key();
  /// For an op that was exported in training mode, which is a mistake unless the model is to be trained.
  const TrainingMode& expect_training(std::string_view what) const;
  bool is_for_training() const;
  /// Changes an argument in place.
  void overwrite(std::string_view name, const Tensor& value);

  /// For an op whose result is a Python number: that is the only element of `value`.
  void give_number(const Tensor& value);

  const std::string* result_name(size_t result) const;
  const std::string& self_name() const;
  /// The tensor that a result may be a view of: `self`, or its counterpart if that is a list.
  const std::string& base_name(size_t result) const;
  void expect_all_arguments_read() const;

 private:
  const Argument* find(std::string_view name);
  const Argument& get(std::string_view name);
  Operand operand_of(const Argument& argument, std::string_view name);
  Operand part_of(const Argument& argument, int64_t part);
  Argument::List list(std::string_view name);
  double as_real(const Argument& number);
  const TensorMeta& result_meta(size_t result) const;

  const FxNode& node_;
  Scope& scope_;
  Argument::List results_;
  std::vector<bool> was_read_;
  std::optional<int64_t> part_;
  bool takes_scalars_as_vectors_ = false;
};

}  // namespace kiln::torch
