#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kiln/runtime.hpp"
#include "kiln/runtime/memory/buffer.h"
#include "kiln/support/dtype.h"

namespace kiln::tools {

/// A dense, row-major tensor that owns its elements, which start as zeros.
class Array {
 public:
  Array(DType dtype, std::vector<int64_t> shape);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  std::span<std::byte> bytes() const { return storage_.bytes(); }

  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(bytes().data()), bytes().size() / sizeof(T)};
  }

  runtime::TensorView view() const { return {static_cast<kiln_dtype>(dtype_), shape_, bytes().data()}; }

 private:
  DType dtype_;
  std::vector<int64_t> shape_;
  loader::Buffer storage_;
};

/// NumPy has no bf16, so files hold f32 in its place. These convert; the first rounds to nearest.
Array f32_to_bf16(const runtime::TensorView& tensor);
Array bf16_to_f32(const runtime::TensorView& tensor);

}  // namespace kiln::tools
