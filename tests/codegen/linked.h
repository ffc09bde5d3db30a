#pragma once

#include <gmock/gmock.h>

#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/ir/text.h"

namespace kiln {

/// The levels that this machine can run, those that add dot products included.
std::vector<const Cpu*> host_levels();

/// Compiles GraphIr text ahead of time, and loads it with guard pages.
runtime::Executable link(const std::string& text, const Cpu& cpu);
std::vector<Array> run_linked(const std::string& text, const std::vector<Array>& inputs, const Cpu& cpu);

/// Expects the interpreter's very bits on every level, or any NaN for a NaN.
void expect_exact(const std::string& text, const std::vector<Array>& inputs);

/// Every pair of the values, as the first of each pair and the second.
template <class T>
std::vector<Array> all_pairs(DType dtype, const std::vector<T>& values) {
  std::vector<T> first, second;
  for (const T value : values) {
    first.insert(first.end(), values.size(), value);
    second = joined(std::move(second), values);
  }
  return {Array::of(dtype, {std::ssize(first)}, first), Array::of(dtype, {std::ssize(second)}, second)};
}

}  // namespace kiln
