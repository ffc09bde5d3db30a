// Each of these ends by multiplying with `weight` and adding `bias`, where they are given.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// These normalise over the axes from `first_axis` on.
///@{
Tensor layer_norm(const Operand& x, const OptionalTensor& weight = {}, const OptionalTensor& bias = {},
                  double epsilon = 1e-5, int64_t first_axis = -1);
Tensor rms_norm(const Operand& x, const OptionalTensor& weight = {}, double epsilon = 1e-5,
                int64_t first_axis = -1);
///@}

/// These take [batch, channels, ...], and parameters with one element for each channel.
///@{
Tensor batch_norm(const Operand& x, const Operand& mean, const Operand& variance,
                  const OptionalTensor& weight = {}, const OptionalTensor& bias = {}, double epsilon = 1e-5);
Tensor group_norm(const Operand& x, Dim groups, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double epsilon = 1e-5);
Tensor instance_norm(const Operand& x, const OptionalTensor& weight = {}, const OptionalTensor& bias = {},
                     double epsilon = 1e-5);
///@}

struct BatchNormalized {
  Tensor result;
  /// For each channel. The variance is the biased one, which the result is scaled by.
  Tensor mean;
  Tensor variance;
};

/// `batch_norm` by the statistics of `x` itself, or with `across_replicas` by those of all replicas'
/// together.
BatchNormalized batch_norm_training(const Operand& x, const OptionalTensor& weight = {},
                                    const OptionalTensor& bias = {}, double epsilon = 1e-5,
                                    bool across_replicas = false);

}  // namespace kiln::ops
