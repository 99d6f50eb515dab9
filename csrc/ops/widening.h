// An operator on narrow floats computes in float32. The conversions that this adds are marked, which tells
// them from a model's own.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::ops {

void markWidening(torch::jit::Node& conversion);

/// Whether the float32 tensor is a view of an operand that the model gave in bfloat16.
bool standsForBfloat16(const torch::jit::Value* value);

}  // namespace torchgraft::ops
