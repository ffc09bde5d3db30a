#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "kiln/ir/data/array.h"

namespace kiln {

struct TrainingMode {
  uint32_t seed = 0;
  /// Batch norm takes its statistics over the batches of all replicas.
  bool shares_statistics = false;
  /// Buffers that are to be variables even if this model only reads them, since another writes them.
  std::set<std::string> variables;
};

struct ImportOptions {
  /// Bounds a free dimension, or fixes it where `min == max`.
  std::map<std::string, Bounds> dims;
  /// Fixes the whole shapes of ONNX inputs, whatever their axes are called.
  std::map<std::string, Ints> shapes;
  /// Freezes inputs, which then leave the signature.
  std::map<std::string, Array> constants;
  /// Asked for the value of each input that decides a rank, an axis or a shape, to freeze it.
  /// Without an answer, such an input is an error.
  std::function<std::optional<Array>(const std::string& input)> freeze_on_demand;
  /// Asked for the shape of an ONNX input whose rank the model leaves open, or whose free dimensions decide a
  /// rank. Without an answer, such an input is an error.
  std::function<std::optional<Ints>(const std::string& input)> shape_on_demand;
  /// The model's parameters become variables, and its dropout and batch norm may be in training mode.
  std::optional<TrainingMode> training;
  /// ONNX inputs that stay inputs although an initializer gives them a default. The others are frozen at it.
  std::set<std::string> kept_inputs;
  /// Asked about each of those others, which then stays an input too if the caller has a value for it.
  std::function<bool(const std::string& input)> is_given;
  /// An ONNX decoder gets the entry points of a language model, and its past and present become variables.
  bool generation = false;
  /// How a language model stores its keys and values: as f32, f16 or q8_0.
  std::optional<DType> cache_type;
};

}  // namespace kiln
