// PyTorch's autodiff takes over a graph whose profile shows a gradient, and then no pass of ours sees it
// whole.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Puts a HideGradients node first in a graph that PyTorch is instrumenting.
void requestHiddenGradients(torch::jit::Graph& graph);

/// For that node, as the interpreter compiles the finished graph: makes the profile take CPU tensors for ones
/// that want no gradient.
void hideGradientsAfter(const torch::jit::Node& first);

void eraseHidingNodes(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
