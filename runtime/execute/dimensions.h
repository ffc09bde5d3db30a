#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kiln/runtime/load/signature.h"

namespace kiln::loader {

/// An entry point's shapes and sizes for one set of input shapes, and for what a run has found out.
class Dimensions {
 public:
  explicit Dimensions(const Signature& signature);

  /// Notes an input's shape, which has the right rank. Returns whether that changed it.
  bool set_input_shape(size_t input, std::span<const int64_t> shape);

  /// Takes the symbols from the input shapes and works out everything else, unless nothing has changed.
  /// Throws if the shapes break a bound or a check, or disagree with each other.
  void solve();

  /// These set late symbols, and work out what depends on them.
  void set(uint32_t symbol, int64_t value);
  void set(const fb::SetSymbols& step);
  bool is_late(uint32_t expression) const {
    return last_symbols_[expression] >= std::ssize(signature_.symbols);
  }
  void require(const fb::Check& check) const;

  struct Extent {
    std::vector<int64_t> shape;
    size_t bytes = 0;
    bool is_late = false;  ///< Then it has no bytes yet, and `free_size` for each late axis.
  };
  const Extent& input(size_t index) const { return inputs_[index]; }
  const Extent& output(size_t index) const { return outputs_[index]; }

  /// Of each expression.
  std::span<const int64_t> values() const { return values_; }

 private:
  void bind_symbols();
  void check_inputs() const;
  void follow(uint32_t symbol);
  void measure(const TensorInfo& info, Extent& extent) const;
  std::string advice_on(const fb::Check& failed) const;
  [[noreturn]] void refuse_sizes(const fb::Check& check, const std::string& advice) const;
  std::string symbols_text(std::span<const uint32_t> symbols) const;
  std::string symbols_text() const;

  const Signature& signature_;
  std::vector<Extent> inputs_;
  std::vector<Extent> outputs_;
  std::vector<int64_t> symbols_;
  std::vector<int64_t> values_;
  std::vector<int64_t> last_symbols_;
  std::vector<std::vector<uint32_t>> dependents_;  // For each late symbol, the expressions whose last it is.
  bool is_solved_ = false;
};

}  // namespace kiln::loader
