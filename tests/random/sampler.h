// What the recipes of a random graph are written with.
#pragma once

#include <random>

#include "kiln/ir/module.h"
#include "kiln/ir/primitives/elementwise.h"

namespace kiln::random {

struct Sample {
  Module module;
  std::vector<std::vector<Array>> runs;  // the inputs of each; a symbol takes another value in every one
};

/// Abandons a recipe whose choices do not work out.
struct Unfit {};

/// Grows a graph, and evaluates each node as it goes, twice: as it is, and with noise of the size of
/// rounding errors. A result is kept only if the noise stays well inside the tolerance, so a comparison
/// fails for a fault in the compiler and never for an ill-conditioned graph.
class Sampler {
 public:
  using Filter = std::function<bool(const Value*)>;

  explicit Sampler(uint64_t seed);

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high);
  bool percent(int chance) { return between(0, 99) < chance; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(int64_t rank);
  /// Favours 0, 1 and the neighbours of vector widths.
  int64_t fixed_size(int64_t most);
  Dim size(int64_t most);
  Shape shape(int64_t rank);
  DType dtype();
  /// A symbol that is 1 in some runs and equals the second symbol in the others, if the graph has symbols.
  std::optional<std::pair<Dim, Dim>> stretching_symbols() const;

  Value* add(const Op& op, const Values& operands = {});
  Value* add(Fn fn, const Values& operands) { return add(Elementwise{fn}, operands); }
  /// Floats lie within `spread` of zero.
  Value* input(const TensorType& type, double spread = 2);
  Value* constant(const TensorType& type, double spread = 2);
  Value* indices(const Shape& shape, Dim low, Dim end);
  Value* filled(const TensorType& type, double number);
  /// Mostly a recent result, else a new input, that passes the filter.
  Value* any(const Filter& filter = [](const Value*) { return true; });
  /// A result that has been kept, or null.
  Value* find(const Filter& filter);

  /// Gives `value` to a variable of its type, and returns what the variable held before or holds after.
  Value* exchange_with_variable(Value* value);

  /// Whether compiled code must give the very same bits, so that a discontinuous function may follow.
  bool is_exact(const Value* value) const { return !value->producer() || traces_.at(value).noisy.empty(); }
  /// Offers a result to later recipes, and as an output.
  void keep(Value* value);
  Sample finish() &&;

 private:
  /// One array for each run. Noisy floats are f64, and an exact value has none.
  struct Trace {
    std::vector<Array> clean, noisy;
  };

  Graph& graph() { return sample_.module.entries[0].graph; }
  Array random_array(DType dtype, const Ints& shape, double spread);
  Value* add_input(const TensorType& type, const std::function<Array(Ints, const SymbolValues&)>& make);
  void require_fit(const TensorType& type) const;
  Array evaluate_with_noise(const Node& node, size_t run);
  Array with_noise(const Array& array, double relative, double absolute);

  std::mt19937_64 engine_;
  Sample sample_;
  std::vector<Dim> symbols_;
  std::vector<Environment> runs_;
  std::unordered_map<const Value*, Trace> traces_;
  std::map<std::string, Trace> variables_;
  Values kept_;
};

/// The same seed always gives the same sample.
Sample make_sample(uint64_t seed);

}  // namespace kiln::random
