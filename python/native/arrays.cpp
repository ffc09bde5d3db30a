#include "kiln/python/native/arrays.h"

#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "kiln/support/concat.h"
#include "kiln/support/dtype.h"

namespace kiln::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Source = nb::ndarray<nb::ro, nb::device::cpu>;

struct ElementType {
  const char* numpy_name;
  Code code;
  int numpy_type;  // NPY_NOTYPE: NumPy itself lacks the type
};

/// In the order of `kiln_dtype`.
constexpr std::array<ElementType, arithmetic_dtype_count> element_types{{
    {"bool", Code::Bool, NPY_BOOL},
    {"int8", Code::Int, NPY_INT8},
    {"int16", Code::Int, NPY_INT16},
    {"int32", Code::Int, NPY_INT32},
    {"int64", Code::Int, NPY_INT64},
    {"uint8", Code::UInt, NPY_UINT8},
    {"uint16", Code::UInt, NPY_UINT16},
    {"uint32", Code::UInt, NPY_UINT32},
    {"uint64", Code::UInt, NPY_UINT64},
    {"float16", Code::Float, NPY_FLOAT16},
    {"bfloat16", Code::Bfloat, NPY_NOTYPE},
    {"float32", Code::Float, NPY_FLOAT32},
    {"float64", Code::Float, NPY_FLOAT64},
}};

/// The names that the package ml_dtypes has for the narrow types.
constexpr std::array<const char*, scalar_dtype_count - arithmetic_dtype_count> narrow_names{
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn", "int4",
    "int2",          "uint4",           "uint2"};

int numpy_type(kiln_dtype dtype) {
  return dtype < arithmetic_dtype_count ? element_types[dtype].numpy_type : NPY_NOTYPE;
}

nb::dlpack::dtype to_dlpack(kiln_dtype dtype) {
  return {static_cast<uint8_t>(element_types[dtype].code), static_cast<uint8_t>(8 * kiln_dtype_size(dtype)),
          1};
}

std::optional<kiln_dtype> from_dlpack(nb::dlpack::dtype dtype) {
  for (int i = 0; i < arithmetic_dtype_count; ++i)
    if (to_dlpack(static_cast<kiln_dtype>(i)) == dtype) return static_cast<kiln_dtype>(i);
  return std::nullopt;
}

nb::object helper(const char* name) { return nb::module_::import_("kiln._arrays").attr(name); }

nb::object exportable(nb::handle value, std::optional<kiln_dtype> wanted) try {
  return helper("exportable")(value, wanted ? nb::cast(numpy_name(*wanted)) : nb::none());
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_TypeError)) throw;
  throw nb::type_error(nb::str(error.value()).c_str());
}

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// The usual input, which NumPy's own interface gives in a fraction of DLPack's time.
bool is_ready_numpy_array(nb::handle value, kiln_dtype dtype) {
  import_numpy();
  return PyArray_CheckExact(value.ptr()) && PyArray_ISCARRAY_RO(as_numpy(value)) &&
         PyArray_TYPE(as_numpy(value)) == numpy_type(dtype);
}

bool is_dense_and_aligned(const Source& array) {
  if (array.size() == 0) return false;  // Its pointer and strides are arbitrary.
  int64_t dense_stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; dense_stride *= array.shape_ptr()[axis])
    if (array.shape(axis) != 1 && array.stride(axis) != dense_stride) return false;
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

/// Copies the part of `array` that starts at `from` and spans the axes from `axis` on. Returns its end.
std::byte* gather(const Source& array, size_t axis, const std::byte* from, std::byte* to) {
  const auto element = static_cast<int64_t>(array.itemsize());
  if (axis == array.ndim()) return std::copy_n(from, element, to);
  const int64_t size = array.shape_ptr()[axis];
  if (axis + 1 == array.ndim() && array.stride(axis) == 1) return std::copy_n(from, size * element, to);
  for (int64_t i = 0; i < size; ++i)
    to = gather(array, axis + 1, from + i * array.stride(axis) * element, to);
  return to;
}

}  // namespace

const char* numpy_name(kiln_dtype dtype) {
  if (dtype < arithmetic_dtype_count) return element_types[dtype].numpy_name;
  return dtype < scalar_dtype_count ? narrow_names[dtype - arithmetic_dtype_count] : kiln_dtype_name(dtype);
}

std::optional<kiln_dtype> from_numpy_name(std::string_view name) {
  for (int i = 0; i < dtype_count; ++i)
    if (numpy_name(static_cast<kiln_dtype>(i)) == name) return static_cast<kiln_dtype>(i);
  return std::nullopt;
}

OwnedArray::OwnedArray(kiln_dtype dtype, std::span<const int64_t> shape)
    : OwnedArray(dtype, shape, OutputPool::allocate(runtime::TensorView{dtype, shape}.byte_count())) {}

OwnedArray::OwnedArray(kiln_dtype dtype, std::span<const int64_t> shape, OutputPool::Block memory)
    : dtype_(dtype),
      shape_(shape.begin(), shape.end()),
      byte_count_(runtime::TensorView{dtype, shape}.byte_count()),
      data_(std::move(memory)) {}

OwnedArray OwnedArray::copy_of(const runtime::TensorView& view) {
  OwnedArray array(view.dtype, view.shape);
  std::ranges::copy(view.bytes(), array.data_.get());
  return array;
}

nb::object OwnedArray::to_numpy() && {
  import_numpy();
  PyArray_Descr* type =
      numpy_type(dtype_) != NPY_NOTYPE
          ? PyArray_DescrFromType(numpy_type(dtype_))
          : reinterpret_cast<PyArray_Descr*>(helper("numpy_dtype")(numpy_name(dtype_)).release().ptr());
  nb::object array =
      nb::steal(PyArray_NewFromDescr(&PyArray_Type, type, static_cast<int>(shape_.size()), shape_.data(),
                                     nullptr, data_.get(), NPY_ARRAY_CARRAY, nullptr));
  if (!array) throw nb::python_error();
  auto block = std::make_unique<OutputPool::Block>(std::move(data_));
  nb::capsule owner(block.get(), [](void* kept) noexcept { delete static_cast<OutputPool::Block*>(kept); });
  std::ignore = block.release();
  PyArray_SetBaseObject(as_numpy(array), owner.release().ptr());
  return array;
}

BorrowedArray::BorrowedArray(nb::handle value, std::optional<kiln_dtype> wanted) {
  if (wanted && is_ready_numpy_array(value, *wanted)) {
    borrow_from_numpy(value, *wanted);
    return;
  }
  const nb::object exported = exportable(value, wanted);
  if (const auto dtype = from_numpy_name(nb::str(exported[1]).c_str()))
    borrow_from_numpy(exported[0], *dtype);
  else
    borrow_by_dlpack(value, exported[0]);
}

void BorrowedArray::borrow_from_numpy(nb::handle value, kiln_dtype dtype) {
  PyArrayObject* array = as_numpy(value);
  numpy_source_ = nb::borrow(value);
  numpy_shape_.assign(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  view_ = {dtype, numpy_shape_, PyArray_DATA(array)};
}

void BorrowedArray::borrow_by_dlpack(nb::handle value, nb::handle exported) {
  if (!nb::try_cast(exported, source_, false))
    throw nb::type_error(
        concat({"expected an array in the CPU's memory, got ", nb::inst_name(value).c_str()}).c_str());
  const auto dtype = from_dlpack(source_.dtype());
  if (!dtype) {
    const nb::str name(nb::getattr(value, "dtype", value.type()));
    throw nb::type_error(concat({"Kiln has no element type for ", name.c_str()}).c_str());
  }
  view_ = {*dtype, {source_.shape_ptr(), source_.ndim()}, source_.data()};
  if (is_dense_and_aligned(source_)) return;
  const std::span<std::byte> copy = copy_.emplace(*dtype, view_.shape).bytes();
  if (!copy.empty()) gather(source_, 0, static_cast<const std::byte*>(source_.data()), copy.data());
  view_.data = copy.data();
}

}  // namespace kiln::python
