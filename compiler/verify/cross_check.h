// Compiled code against the reference interpreter.
#pragma once

#include <unordered_map>

#include "kiln/compiler/options/options.h"
#include "kiln/ir/module.h"
#include "kiln/runtime.hpp"
#include "kiln/target/cpu.h"

namespace kiln {

/// What the interpreter has given for the values of a graph.
using Trace = std::unordered_map<const Value*, Array>;

inline bool is_quantized(DType dtype) { return dtype != DType::boolean && bits_of(dtype) <= 8; }

/// How far results may lie from the interpreter's, as a share of its largest value.
double tolerance_for(DType dtype);

/// The largest difference as a share of the largest finite expected value. It is infinite if the types
/// differ, or if NaNs and infinities are not in the same places.
double relative_error(const Array& expected, const Array& actual);

inline runtime::TensorView view_of(const Array& array) {
  return {static_cast<kiln_dtype>(array.dtype()), array.shape(), array.bytes().data()};
}

/// Runs the context's entry point once, and copies its outputs.
std::vector<Array> run_once(runtime::Context& context, const std::vector<Array>& inputs);

/// A copy with that one entry point, in which some free dimensions may be fixed.
Module only_entry(const Module& module, size_t entry, const SymbolValues& fixed = {});

/// Compiles and links a module for a level of CPU or GPU, and runs its first entry point once.
std::vector<Array> run_linked(Module module, const std::vector<Array>& inputs, const CompileOptions& options,
                              const std::string& level);

struct Difference {
  std::string source;
  std::string op;
  double error;
  bool is_first;  // Otherwise the search has run out of time.
};

struct CrossCheck {
  std::vector<double> errors;  // of each output
  bool agrees = true;
  std::optional<Difference> first_difference;
  std::vector<std::string> ill_conditioned;  // the sources of the nodes that had to be bypassed
};

struct Tolerances {
  /// Floats and quantised numbers may differ by this much, whatever their type.
  std::unordered_map<const Value*, double> rounding_steps;

  double of(const Value* value) const;
};

/// Links and runs an entry point on a level of CPU or GPU. If an output differs from the interpreter's, it
/// compares again without the nodes that magnify rounding. If something still differs, it bisects for the
/// first node that does.
CrossCheck cross_check(const Module& module, size_t entry, const std::vector<Array>& inputs,
                       const std::vector<Array>& expected, const CompileOptions& options,
                       const std::string& level, const Tolerances& tolerances = {});

}  // namespace kiln
