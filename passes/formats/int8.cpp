// Each channel of the input is divided by its scale, which its weights are multiplied by. So a channel of
// outliers takes no digits from the others. What the channels' centres contribute goes into a bias, exactly.

#include <algorithm>

#include "kiln/passes/formats/formats.h"
#include "kiln/passes/formats/operands.h"
#include "kiln/passes/precision/affine_product.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

using Numbers = std::vector<double>;

/// Weights in bytes. The lists have a number for each column.
struct ByteWeights {
  Array bytes;
  Numbers steps;
  Numbers sums;                         // of the bytes
  Numbers of_centres, lost_of_centres;  // the product with the centres, and what rounding takes from that
};

/// Where pairs of products are summed in 16 bits, weights that are a little smaller never need a second step.
bool limits_pairs(const Targets& targets) {
  return std::ranges::any_of(targets.cpus(), [](const Cpu* cpu) {
    const auto instruction = cpu->product_of(DType::u8, DType::i8);
    return instruction && instruction->saturates();
  });
}

/// Nothing if a weight is not finite.
std::optional<ByteWeights> round_weights(const Array& weights, int64_t groups, const Channels& channels,
                                         bool limits_pairs) {
  const int64_t columns = weights.shape().back(), depth = weights.size() / columns;
  const int64_t inputs = weights.shape().end()[-2], width = columns / groups;
  Numbers row(columns);
  const auto for_each_weight = [&](const auto& visit, const auto& end_row) {
    for (int64_t k = 0; k < depth; ++k) {
      weights.read<double>(k * columns, row);
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t channel = group * inputs + k % inputs;
        const double scale = channels.scale(channel), centre = channels.centre(channel) / scale;
        for (int64_t n = group * width; n < (group + 1) * width; ++n) visit(k, n, row[n] * scale, centre);
      }
      end_row(k);
    }
  };
  ByteWeights result{Array(DType::i8, weights.shape()), Numbers(columns, RoundRows::least_step),
                     Numbers(columns), Numbers(columns), Numbers(columns)};
  Numbers previous(columns), inverses(columns);
  for_each_weight(
      [&](int64_t k, int64_t n, double weight, double centre) {
        const double pair = limits_pairs && k % 2 == 1 ? weight + previous[n] : 0;
        result.steps[n] =
            std::max(result.steps[n], std::max(std::abs(weight), std::abs(pair)) * (1.0 / INT8_MAX));
        result.of_centres[n] += weight * centre;
        previous[n] = weight;
      },
      [](int64_t) {});
  for (int64_t n = 0; n < columns; ++n) {
    if (!std::isfinite(static_cast<float>(result.steps[n] + result.of_centres[n]))) return std::nullopt;
    inverses[n] = 1 / result.steps[n];
  }
  for_each_weight(
      [&](int64_t, int64_t n, double weight, double centre) {
        constexpr double shifter = 0x1.8p52;
        row[n] = (weight * inverses[n] + shifter) - shifter;
        result.sums[n] += row[n];
        result.lost_of_centres[n] += (weight - row[n] * result.steps[n]) * centre;
      },
      [&](int64_t k) { result.bytes.write<double>(k * columns, row); });
  return result;
}

class Int8Product {
 public:
  Int8Product(const Builder& build, const Node& node, const Channels& channels, ByteWeights weights)
      : build_(build), node_(node), channels_(channels), weights_(std::move(weights)) {}

  Value* with_fixed_steps(int64_t zero) const {
    Value* steps = build_.add(Fn::round, {evened(build_.cast(node_.operand(0), DType::f32))});
    Value* bytes = build_.cast(build_.add(Fn::add, {steps, build_.filled(steps->type(), zero)}), DType::u8);
    const Shape ones(bytes->rank(), 1);
    const Affine input{bytes, build_.filled({DType::i32, ones}, zero), build_.filled({DType::f32, ones}, 1)};
    const Affine weights{build_.broadcast(build_.constant(weights_.bytes), node_.operand(1)->shape()),
                         build_.filled({DType::i32, ones}, 0),
                         build_.reshape(vector(weights_.steps), joined(part(ones, 1), {columns()}))};
    return along_last(Fn::add, multiply_affine(build_, node_, input, weights), weights_.lost_of_centres);
  }

  Value* with_a_step_for_each_row(const Targets& targets) const {
    Value* centred =
        along_last(Fn::sub, RowsAndMatrix(build_, node_).rows, of_each_channel(&Channels::centre));
    const RoundedRows rows = round_rows(build_, evened(centred), {.to = DType::u8}, targets);
    Value* matrix = build_.reshape(build_.constant(weights_.bytes), {centred->shape().back(), columns()});
    Value* sums = multiply_integers(build_, node_.op(), rows.integers, matrix);
    sums = build_.add(Fn::sub,
                      {sums, along_last(Fn::mul, build_.broadcast(rows.zero, sums->shape()), weights_.sums)});
    return along_last(Fn::add,
                      with_repeated(build_, Fn::mul, along_last(Fn::mul, sums, weights_.steps), rows.step),
                      weights_.of_centres);
  }

 private:
  Dim columns() const { return std::ssize(weights_.steps); }
  Value* vector(const Numbers& numbers) const {
    return build_.constant(Array::of(DType::f32, {std::ssize(numbers)}, numbers));
  }
  Value* along_last(Fn fn, Value* x, const Numbers& numbers) const {
    return with_repeated(build_, fn, x, vector(numbers));
  }

  Numbers of_each_channel(double (Channels::*number)(size_t) const) const {
    Numbers numbers(channels_.centres.size());
    for (size_t channel = 0; channel < numbers.size(); ++channel)
      numbers[channel] = (channels_.*number)(channel);
    return numbers;
  }

  Value* evened(Value* input) const {
    Numbers inverses = of_each_channel(&Channels::scale);
    for (double& scale : inverses) scale = 1 / scale;
    return along_last(Fn::mul, input, inverses);
  }

  const Builder& build_;
  const Node& node_;
  const Channels& channels_;
  ByteWeights weights_;
};

}  // namespace

bool suits_int8(const Node& product) {
  return !keeps_its_format(product) && weights_of(product) && has_exact_sums_of_bytes(product);
}

Value* in_int8(const Builder& build, const Node& product, const Channels& channels, const Targets& targets) {
  if (!suits_int8(product) || (!channels.zero && !has_plain_rows(product))) return nullptr;
  const int64_t groups = product.as<Conv>() ? product.as<Conv>()->groups : 1;
  auto weights = round_weights(weights_of(product)->array(), groups, channels,
                               suits_words(product) && limits_pairs(targets));
  if (!weights) return nullptr;
  const Int8Product in_bytes(build, product, channels, std::move(*weights));
  return build.cast(
      channels.zero ? in_bytes.with_fixed_steps(*channels.zero) : in_bytes.with_a_step_for_each_row(targets),
      product.result()->dtype());
}

}  // namespace kiln
