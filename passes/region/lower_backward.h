#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::passes {

/// Differentiates a graph that has been lowered, with all its results. Throws Unsupported.
ops::Lowered::Backward lowerBackward(const torch::jit::Graph& graph, const ops::GradientRequest& request,
                                     ops::GraphLowering& context);

}  // namespace torchgraft::passes
