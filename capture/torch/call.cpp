#include "kiln/capture/torch/call.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/torch/scope.h"

namespace kiln::torch {

Call::Call(const FxNode& node, Scope& scope)
    : node_(node), scope_(scope), results_(flattened(node.results)), was_read_(node.arguments.size()) {
  skip({"device", "layout", "memory_format", "pin_memory", "non_blocking", "cudnn_enable", "cudnn_enabled"});
}

void Call::skip(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find(name);
}

void Call::refuse(std::string_view what) const { ops::refuse("{} is not supported {}", node_.target, what); }

Tensor Call::self() {
  const Argument first{TensorName{self_name()}};
  was_read_[0] = true;
  return operand_of(first, node_.arguments[0].first);
}

OptionalTensor Call::optional_tensor(std::string_view name) {
  return has(name) ? OptionalTensor(tensor(name)) : std::nullopt;
}

Tensors Call::tensors(std::string_view name) {
  Tensors all;
  for (const Argument& item : list(name)) all.push_back(operand_of(item, name));
  return all;
}

std::vector<OptionalTensor> Call::optional_tensors(std::string_view name) {
  std::vector<OptionalTensor> all;
  for (const Argument& item : list(name))
    all.push_back(item.as<Argument::None>() ? OptionalTensor() : operand_of(item, name));
  return all;
}

Operand Call::operand(std::string_view name) { return operand_of(get(name), name); }

Tensor Call::complex(std::string_view name) {
  const Argument& argument = get(name);
  if (scope_.graph().is_complex(argument)) return ops::cast(scope_.operand(argument), dtype());
  return ops::stack({part_of(argument, 0).as(dtype()), part_of(argument, 1).as(dtype())}, -1);
}

bool Call::is_complex(std::string_view name) {
  return scope_.graph().is_complex(get(name)) || get(name).as<std::complex<double>>();
}

Operand Call::operand_of(const Argument& argument, std::string_view name) {
  const bool only_chooses = name == "index" || name == "indices" || name == "condition" || name == "mask";
  const Operand given = part_ && !only_chooses ? part_of(argument, *part_) : scope_.operand(argument);
  const bool gains_axis = takes_scalars_as_vectors_ && argument.as<TensorName>() && given.rank() == 0;
  return gains_axis ? Operand(ops::flatten(given)) : given;
}

Operand Call::part_of(const Argument& argument, int64_t part) {
  if (const auto* number = argument.as<std::complex<double>>())
    return part == 0 ? number->real() : number->imag();
  const Operand whole = scope_.operand(argument);
  if (scope_.graph().is_complex(argument)) return ops::select(whole, -1, part);
  return part == 0 ? whole : Operand(ops::zeros_like(whole));
}

Tensor Call::random_key() { return scope_.random_keys().next(); }

bool Call::is_for_training() const { return scope_.training().has_value(); }

const TrainingMode& Call::expect_training(std::string_view what) const {
  if (!scope_.training()) refuse(fmt::format("{}; call eval() before exporting", what));
  return *scope_.training();
}

void Call::overwrite(std::string_view name, const Tensor& value) {
  const auto* tensor = get(name).as<TensorName>();
  if (!tensor) refuse(fmt::format("unless {} is a tensor", name));
  scope_.write(tensor->name, value);
}

Tensor Call::converted(std::string_view name, DType dtype) {
  const Operand given = operand(name);
  if (is_float(dtype)) return given.as(dtype);
  const bool is_real_number = given.is_weak() && is_float(given.dtype());
  return ops::cast(is_real_number ? given.as(DType::f64) : Tensor(given), dtype);
}

Tensor Call::promoted(std::string_view name) {
  return converted(name, is_half(dtype()) ? DType::f32 : dtype());
}

Tensor Call::result_from_storage() {
  self();
  depend_on_layout();
  return scope_.read_at(self_name(), scope_.sizes().layout(result_meta(0)));
}

IndexMap Call::self_layout() const { return scope_.sizes().layout(scope_.meta(self_name())); }

void Call::depend_on_layout() { scope_.depend_on_layout(self_name()); }

bool Call::flag(std::string_view name, bool otherwise) { return integer(name, otherwise) != 0; }

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) {
  return dim(name, otherwise).constant();
}

double Call::real(std::string_view name, std::optional<double> otherwise) {
  return otherwise && !has(name) ? *otherwise : as_real(get(name));
}

std::string Call::text(std::string_view name, std::string_view otherwise) {
  if (!has(name)) return std::string(otherwise);
  if (!is_text(name)) refuse(fmt::format("unless {} is a string", name));
  return *get(name).as<std::string>();
}

Dim Call::dim(std::string_view name, std::optional<Dim> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  if (get(name).as<TensorName>()) refuse(fmt::format("with a tensor for {}", name));
  return scope_.sizes().dim(get(name));
}

Shape Call::dims(std::string_view name) { return scope_.sizes().shape(list(name)); }

Ints Call::integers(std::string_view name) {
  Ints all;
  for (const Dim item : dims(name)) all.push_back(item.constant());
  return all;
}

std::vector<double> Call::reals(std::string_view name) {
  std::vector<double> all;
  for (const Argument& item : list(name)) all.push_back(as_real(item));
  return all;
}

DType Call::dtype() {
  skip({"dtype"});
  return result_meta(0).dtype;
}

Shape Call::shape(size_t result) const {
  const Shape whole = scope_.sizes().shape(result_meta(result).sizes);
  return part_ ? part(whole, 0, -1) : whole;
}

bool Call::gives_complex() const { return !results_.empty() && scope_.graph().is_complex(results_[0]); }

bool Call::gives_scalar(size_t result) const {
  return result_name(result) && result_meta(result).sizes.size() == (part_ ? 1 : 0);
}

bool Call::gives_empty_vector(size_t result) const {
  if (!result_name(result) || result_meta(result).sizes.size() != 1) return false;
  const auto* length = result_meta(result).sizes[0].as<int64_t>();
  return length && *length == 0;
}

void Call::give_number(const Tensor& value) {
  if (results_.size() != 1) refuse("unless it gives one number");
  scope_.define_number(results_[0], value);
}

const std::string* Call::result_name(size_t result) const {
  const TensorName* tensor = result < results_.size() ? results_[result].as<TensorName>() : nullptr;
  return tensor ? &tensor->name : nullptr;
}

const std::string& Call::self_name() const {
  const TensorName* tensor = node_.arguments.empty() ? nullptr : node_.arguments[0].second.as<TensorName>();
  if (!tensor) refuse("unless its first argument is a tensor");
  return tensor->name;
}

const std::string& Call::base_name(size_t result) const {
  // That of einsum follows its equation.
  const size_t first = !node_.arguments.empty() && node_.arguments[0].second.as<std::string>() ? 1 : 0;
  const auto* list =
      first < node_.arguments.size() ? node_.arguments[first].second.as<Argument::List>() : nullptr;
  const auto* tensor = list && result < list->size() ? (*list)[result].as<TensorName>() : nullptr;
  return tensor ? tensor->name : self_name();
}

void Call::expect_all_arguments_read() const {
  for (size_t i = 0; i < was_read_.size(); ++i)
    if (!was_read_[i]) refuse("with the argument " + node_.arguments[i].first);
}

const Argument* Call::find(std::string_view name) {
  for (size_t i = 0; i < node_.arguments.size(); ++i) {
    const auto& [given, argument] = node_.arguments[i];
    if (given != name) continue;
    was_read_[i] = true;
    return argument.as<Argument::None>() ? nullptr : &argument;
  }
  return nullptr;
}

const Argument& Call::get(std::string_view name) {
  if (!has(name)) refuse(fmt::format("without the argument {}", name));
  return *find(name);
}

Argument::List Call::list(std::string_view name) {
  return has(name) ? flattened({get(name)}) : Argument::List{};
}

double Call::as_real(const Argument& number) {
  if (const auto* real = number.as<double>()) return *real;
  const std::optional<Array> known = ops::known_array(scope_.operand(number).as(DType::f64));
  if (!known || known->size() != 1) refuse("with a number that is not known until the model runs");
  return known->values<double>().front();
}

const TensorMeta& Call::result_meta(size_t result) const {
  if (!result_name(result)) refuse("unless it gives a tensor");
  return scope_.meta(*result_name(result));
}

}  // namespace kiln::torch
