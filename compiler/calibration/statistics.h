// What each channel of a product's input holds over the samples, and the scales that follow from that.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "kiln/compiler/calibration/laboratory.h"

namespace kiln {

/// It covers the products with constant weights that lie outside loops and branches. Each function gives
/// nothing for any other, and where an input was never seen or was not finite.
class Statistics {
 public:
  /// The module must outlive it.
  Statistics(const Module& module, const Laboratory& laboratory);

  /// For int8 with a step for each row. Products of one input get the same, and so share its rounding.
  std::optional<Channels> for_rows(const Node& product) const;
  std::optional<Channels> for_fixed_steps(const Node& product) const;
  /// Each channel's root mean square. Products with the same weights get the same, and so share their blocks.
  std::optional<Channels> for_blocks(const Node& product) const;

 private:
  struct Moments {
    double sum = 0, squares = 0, count = 0;

    void add(const Moments& more) { *this = {sum + more.sum, squares + more.squares, count + more.count}; }
    double mean() const { return sum / count; }
    double variance() const { return std::max(squares / count - mean() * mean(), 0.0); }
  };
  /// How far each sample goes from zero, to one side.
  struct Reach {
    double furthest = 0;
    Moments of_samples;

    void add(double reach);
  };
  struct Channel {
    Moments numbers;
    Reach below, above;
    double weights = 0;  // the sum of the squares of all that meet it
  };
  using Input = std::vector<Channel>;

  const Input* input_of(const Node& product) const;
  static std::vector<double> expected_reaches(const Input& input, Reach Channel::* side);
  static void add_moments(Input& input, std::span<const Array> of_a_sample);
  void add_weights(const Node& product, const Literal& weights);

  std::unordered_map<const Value*, Input> inputs_;
  std::unordered_map<Literal, const Node*> first_users_;  // of weights, among the products that samples reach
  std::vector<Literal> tables_;                           // that are looked up
};

}  // namespace kiln
