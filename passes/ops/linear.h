#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::ops {

/// As Program::matmul, but copies an operand first where that pays.
Tensor multiplyMatrices(const Lowering& in, Tensor left, Tensor right);

}  // namespace torchgraft::ops
