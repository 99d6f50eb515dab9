// Reverse-mode differentiation of a tensor program.
#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::tensor {

/// A gradient would have to flow through a node that has no rule.
struct NoDerivative : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Backward {
  /// It takes the arguments of the forward program, a gradient for each seed, and the saved values. It
  /// returns the gradients that are not zero by construction, and bails out if one is not finite: which of
  /// them are NaN would depend on the order of the formulas.
  Program program;
  std::vector<bool> hasGradient;  ///< For each of the wanted arguments.
  Sizes savedBytes;
};

/// A tensor of the forward program whose gradient will be given, with these strides.
struct Seed {
  Tensor tensor;
  Sizes strides;
};

/// `forward` keeps notes, and gets further results: the values that cost more to compute again than to save.
Backward differentiate(Program& forward, const std::vector<Seed>& seeds, const std::vector<Tensor>& wanted);

}  // namespace torchgraft::tensor
