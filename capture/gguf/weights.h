#pragma once

#include <set>

#include "kiln/capture/gguf/file.h"
#include "kiln/capture/tensor.h"

namespace kiln::gguf {

/// A file's tensors. Each must have the shape that the metadata implies, and none may go unused.
class Weights {
 public:
  explicit Weights(const File& file) : file_(file) {}

  bool has(const std::string& name) const { return file_.tensors.contains(name); }
  /// Shapes count numbers here, not blocks.
  Shape shape_of(const std::string& name) const;
  const Literal& get(const std::string& name, const Shape& shape);
  /// The same as a constant of f32.
  Tensor numbers(const std::string& name, const Shape& shape);
  void expect_all_used(std::string_view architecture) const;

 private:
  const File& file_;
  std::set<std::string> used_;
};

}  // namespace kiln::gguf
