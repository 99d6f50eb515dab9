// Finds the types of an operator's results by running it on zeros. Copying ATen's choice among its kernels
// would tie us to one version of it.
#pragma once

#include <torchgraft/shape.h>

namespace torchgraft::ops {

/// On operands of the types in the graph. Throws Unsupported if the call would draw random numbers, raises,
/// or gives anything but new, plain tensors.
std::vector<TensorSpec> runOnZeros(const Operands& operands);
/// The same, with CPU autocast to `dtype` on. No result requires gradients.
std::vector<TensorSpec> runUnderAutocast(const Operands& operands, at::ScalarType dtype);

}  // namespace torchgraft::ops
