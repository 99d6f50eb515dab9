#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::passes {

/// Lowers the nodes of a block that have no tensor yet.
using LowerBlock = void (*)(const torch::jit::Block&, ops::GraphLowering&);

/// Lowers a Rounds node to a loop.
std::vector<tensor::Tensor> lowerRounds(const torch::jit::Node& node, ops::GraphLowering& graph,
                                        LowerBlock lowerBlock);

/// For a node of which countsRounds() holds.
tensor::Tensor lowerCounting(const torch::jit::Node& node, ops::GraphLowering& graph);

}  // namespace torchgraft::passes
