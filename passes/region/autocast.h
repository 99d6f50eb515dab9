#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Under CPU autocast, the dispatcher converts the operands of some operators. This writes those conversions
/// before the node, and returns whether there were any. Throws Unsupported if autocast would reach into the
/// operators that the node calls, and so change the dtype of a result.
bool castAsAutocastWould(torch::jit::Node& node);

}  // namespace torchgraft::passes
