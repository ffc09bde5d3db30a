#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

enum class LossReduction : uint8_t { mean, sum, none };

struct LossOptions {
  /// One for each class. A mean is divided by the sum of the targets' weights.
  OptionalTensor weight;
  /// Targets of this value count for nothing.
  std::optional<int64_t> ignore_index;
  LossReduction reduction = LossReduction::mean;
};

/// These take [batch, classes, ...], and targets of [batch, ...] that each name a class.
///@{
Tensor nll_loss(const Operand& log_probabilities, const Operand& targets, const LossOptions& options = {});
Tensor cross_entropy(const Operand& logits, const Operand& targets, const LossOptions& options = {});
///@}

/// The connectionist temporal classification loss of each sample. Takes [time, batch, classes], padded
/// targets of [batch, labels], and for each sample the lengths of both.
Tensor ctc_loss(const Operand& log_probabilities, const Operand& targets, const Operand& input_lengths,
                const Operand& target_lengths, int64_t blank = 0);

}  // namespace kiln::ops
