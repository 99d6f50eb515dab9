// The dtype in which tensors and numbers meet.
#pragma once

#include "csrc/graph/spec.h"
#include "csrc/tensor/dtype.h"

namespace torchgraft::ops {

using graph::require;

/// From the promoted dtype of the operands to the dtype that an operator computes in. Throws Unsupported.
using DTypeRule = at::ScalarType (*)(at::ScalarType);

at::ScalarType anyType(at::ScalarType dtype);
at::ScalarType realType(at::ScalarType dtype);    ///< Not complex.
at::ScalarType numberType(at::ScalarType dtype);  ///< Nor bool.
at::ScalarType floatType(at::ScalarType dtype);
at::ScalarType integerType(at::ScalarType dtype);     ///< Or bool.
at::ScalarType promoteToFloat(at::ScalarType dtype);  ///< Integers become the default dtype.

/// Null for a dtype that is not in the table.
std::optional<tensor::DType> storedType(at::ScalarType dtype);
/// Null for a dtype that a model's tensors may not have. Narrow integers are only for quantized products.
std::optional<tensor::DType> kernelType(at::ScalarType dtype);
/// Throws Unsupported.
tensor::DType requireKernelType(at::ScalarType dtype);

/// The dtype that ATen promotes these operands to. They may be tensors, numbers or None.
at::ScalarType promotedType(const Operands& operands, at::ArrayRef<size_t> positions);

/// A constant's value, or for a number known only at run time, a typical one of its type.
at::Scalar sampleNumber(const torch::jit::Value* value);

/// Operators differ in whether a number that does not fit wraps, truncates or raises. ATen gets all of those.
void requireNumbersFit(const Operands& operands, at::ScalarType dtype);

}  // namespace torchgraft::ops
