#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Erases the type of each CPU result that looksRedundant(), so that no group and no fallback takes its node.
void hideRedundantOperators(torch::jit::Graph& graph);

/// Gives operators that PyTorch's fuser gets wrong another spelling, which it leaves alone. Only for CPU
/// tensors: on those it runs because of us.
void shieldFromNnc(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
