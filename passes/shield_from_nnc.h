#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// As `x * 1`, which PyTorch has kept because its result is written to. A fallback is optimized without sight
/// of that write, and would drop the node, and with it the promotion of `x`.
bool looksRedundant(const torch::jit::Node& node);

/// Gives operators that PyTorch's fuser gets wrong another spelling, which it leaves alone. Only for CPU
/// tensors: on those it runs because of us.
void shieldFromNnc(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
