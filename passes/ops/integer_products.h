// Products of quantized tensors, whose sums are exact.
#pragma once

#include "passes/ops/quantized_weight.h"
#include "passes/ops/window.h"

namespace torchgraft::ops {

/// A QuantizedWeight in a program.
struct IntegerWeight {
  static IntegerWeight of(const Lowering& in, const std::shared_ptr<const QuantizedWeight>& weight);

  Tensor steps;  ///< int8 or float32.
  Tensor scales;
  Tensor sums;
  std::optional<Tensor> bias;
};

/// `steps` has the inputs last, and the dimensions of the window before them. They count from `zeroPoint`,
/// which is a float32 of one element. The result is float32, with the outputs last. `hasReducedRange`
/// promises that no step lies more than 128 above the lowest.
Tensor sumOfSteps(const cpu::MachineModel& machine, Tensor steps, Tensor zeroPoint,
                  const IntegerWeight& weight, const Window& window = {}, bool hasReducedRange = false);

/// A linear layer that quantizes `x` to the range of its values: 255 steps, or else 127.
Tensor dynamicLinear(const cpu::MachineModel& machine, Tensor x, const IntegerWeight& weight,
                     bool reducesRange);

}  // namespace torchgraft::ops
