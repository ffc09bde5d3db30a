#include "kiln/python/native/conversions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "kiln/capture/ops/creation.h"
#include "kiln/python/native/arrays.h"

namespace kiln::python {
namespace {

nb::object from_package(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

template <class T>
T cast_or_refuse(std::string_view expected, nb::handle value) {
  T result{};
  if (!nb::try_cast(value, result)) refuse_value(expected, value);
  return result;
}

template <class Integer>
Integer integer_or_refuse(std::string_view expected, nb::handle value) {
  if (!PyIndex_Check(value.ptr())) refuse_value(expected, value);
  return cast_or_refuse<Integer>(expected, from_package("operator", "index")(value));
}

}  // namespace

void refuse_value(std::string_view expected, nb::handle value) {
  const nb::str brief(from_package("reprlib", "repr")(value));
  throw nb::type_error(fmt::format("expected {}, got {}", expected, brief.c_str()).c_str());
}

bool from_python(nb::handle value, As<bool>) { return cast_or_refuse<bool>("True or False", value); }

int64_t from_python(nb::handle value, As<int64_t>) {
  return integer_or_refuse<int64_t>("a 64-bit integer", value);
}

uint64_t from_python(nb::handle value, As<uint64_t>) {
  return integer_or_refuse<uint64_t>("an unsigned 64-bit integer", value);
}

double from_python(nb::handle value, As<double>) { return cast_or_refuse<double>("a number", value); }

std::string from_python(nb::handle value, As<std::string>) {
  return cast_or_refuse<std::string>("a string", value);
}

DType from_python(nb::handle value, As<DType>) {
  const nb::str name(from_package("kiln._arrays", "dtype_name")(value));
  const std::optional<kiln_dtype> dtype = from_numpy_name(name.c_str());
  if (!dtype) refuse_value("a bool, integer or float type of up to 64 bits", value);
  return static_cast<DType>(*dtype);
}

Dim from_python(nb::handle value, As<Dim>) {
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  return integer_or_refuse<int64_t>("a size", value);
}

Array from_python(nb::handle value, As<Array>) {
  const BorrowedArray borrowed(value);
  const runtime::TensorView& view = borrowed.view();
  Array array(static_cast<DType>(view.dtype), Ints(view.shape.begin(), view.shape.end()));
  std::ranges::copy(view.bytes(), array.writable_bytes());
  return array;
}

Literal from_python(nb::handle value, As<Literal>) {
  // Large literals are equal only if they are the same one, and a weight that is used twice is stored once.
  const Array array = from_python(value, As<Array>());
  const nb::object earlier = from_package("kiln._recording", "literals_made_from")(value);
  for (const nb::handle literal : earlier)
    if (nb::cast<Literal>(literal).array() == array) return nb::cast<Literal>(literal);
  Literal literal(array);
  earlier.attr("append")(nb::cast(literal, nb::rv_policy::copy));
  return literal;
}

Operand from_python(nb::handle value, As<Operand>) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  if (PyBool_Check(value.ptr())) return nb::cast<bool>(value);
  if (PyFloat_Check(value.ptr())) return nb::cast<double>(value);
  if (!PyLong_Check(value.ptr())) return ops::constant(from_python(value, As<Literal>()));
  if (uint64_t natural = 0; nb::try_cast(value, natural)) return natural;
  return from_python(value, As<int64_t>());
}

Tensor from_python(nb::handle value, As<Tensor>) { return {from_python(value, As<Operand>())}; }

TensorType from_python(nb::handle value, As<TensorType>) {
  if (!nb::hasattr(value, "dtype") || !nb::hasattr(value, "shape"))
    refuse_value("a dtype and a shape", value);
  return {from_python(value.attr("dtype"), As<DType>()), from_python(value.attr("shape"), As<Shape>())};
}

ops::Axes from_python(nb::handle value, As<ops::Axes>) { return from_python(value, As<Ints>()); }

nb::object to_python(DType dtype) {
  return from_package("kiln._arrays", "numpy_dtype")(numpy_name(static_cast<kiln_dtype>(dtype)));
}

nb::object to_python(Dim size) {
  if (size.is_constant()) return nb::cast(size.constant());
  return from_package("kiln._dim", "Dim")(nb::cast(size, nb::rv_policy::copy));
}

nb::object to_python(const Tensor& tensor) {
  return from_package("kiln._tensor", "Tensor")(nb::cast(tensor, nb::rv_policy::copy));
}

std::vector<nb::object> items_of(nb::handle value) {
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr()) && !PyRange_Check(value.ptr()))
    return {nb::borrow(value)};
  std::vector<nb::object> items;
  for (const nb::handle item : value) items.push_back(nb::borrow(item));
  return items;
}

size_t choice_among(std::initializer_list<std::string_view> names, nb::handle value) {
  const std::string expected = fmt::format("one of '{}'", fmt::join(names, "', '"));
  const auto* found = std::ranges::find(names, cast_or_refuse<std::string>(expected, value));
  if (found == names.end()) refuse_value(expected, value);
  return found - names.begin();
}

nb::object tuple_of(const std::vector<nb::object>& items) {
  nb::list list;
  for (const nb::object& item : items) list.append(item);
  return nb::tuple(list);
}

nb::object named_tuple(const char* name, const std::vector<nb::object>& fields) {
  return from_package("kiln.ops", name)(*tuple_of(fields));
}

}  // namespace kiln::python
