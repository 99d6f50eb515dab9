#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::ops {

/// `y`, with these derivatives by these tensors. A slope that is NaN leaves the gradients of the call to
/// ATen.
Tensor withSlopes(Tensor y, std::initializer_list<std::pair<Tensor, Tensor>> slopes);

/// ATen's derivatives at one point, by each of the operands that is a tensor. The others are None where the
/// node's are. Versions of PyTorch differ on them at ties and at bounds.
std::vector<double> slopesAt(const Operands& operands, const std::vector<double>& point);

}  // namespace torchgraft::ops
