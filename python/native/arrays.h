// Arrays on their way from and to Python.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "kiln/python/native/output_pool.h"
#include "kiln/runtime.hpp"

namespace kiln::python {

namespace nb = nanobind;

/// NumPy's name for the type, such as "float32".
const char* numpy_name(kiln_dtype dtype);
std::optional<kiln_dtype> from_numpy_name(std::string_view name);

/// Dense elements in memory of their own. Making and filling one needs no GIL.
class OwnedArray {
 public:
  OwnedArray() = default;
  /// The elements are not initialised.
  OwnedArray(kiln_dtype dtype, std::span<const int64_t> shape);
  /// The elements are those at the start of `memory`.
  OwnedArray(kiln_dtype dtype, std::span<const int64_t> shape, OutputPool::Block memory);
  static OwnedArray copy_of(const runtime::TensorView& view);

  std::span<std::byte> bytes() { return {data_.get(), byte_count_}; }
  /// A NumPy array, which takes the memory over.
  nb::object to_numpy() &&;

 private:
  kiln_dtype dtype_ = KILN_F32;
  std::vector<int64_t> shape_;
  size_t byte_count_ = 0;
  OutputPool::Block data_;
};

/// A Python value as a dense, aligned tensor: its own memory where that will do, or else a copy.
class BorrowedArray {
 public:
  /// Python's numbers and lists become `wanted`; arrays keep their type. Throws `nb::type_error`.
  explicit BorrowedArray(nb::handle value, std::optional<kiln_dtype> wanted = {});

  const runtime::TensorView& view() const { return view_; }

 private:
  void borrow_from_numpy(nb::handle value, kiln_dtype dtype);
  void borrow_by_dlpack(nb::handle value, nb::handle exported);

  nb::object numpy_source_;
  std::vector<int64_t> numpy_shape_;  // another thread could reshape the array during a run
  nb::ndarray<nb::ro, nb::device::cpu> source_;
  std::optional<OwnedArray> copy_;
  runtime::TensorView view_;
};

}  // namespace kiln::python
