// The dtype in which tensors and numbers meet.
#pragma once

#include "csrc/shape/spec.h"

namespace torchgraft::shape {

/// The dtype that ATen promotes these operands to. They may be tensors, numbers or None.
at::ScalarType promotedType(const Operands& operands, at::ArrayRef<size_t> positions);

/// A constant's value, or for a number known only at run time, a typical one of its type.
at::Scalar sampleNumber(const torch::jit::Value* value);

/// Operators differ in whether a number that does not fit wraps, truncates or raises. ATen gets all of those.
void requireNumbersFit(const Operands& operands, at::ScalarType dtype);

}  // namespace torchgraft::shape
