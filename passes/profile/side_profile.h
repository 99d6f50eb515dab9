// Records the types around the operators that PyTorch does not profile. A type on every value tells the
// partitioner which branches ran.
//
// More prim::profile nodes would change what PyTorch does. One that sees a tensor which requires gradients
// sends the whole graph through autodiff, which mishandles Optionals and lists; and none of them folds. So
// the probes here stand beside the data flow. PyTorch erases them as dead code before it optimizes, and what
// they saw stays on the operator.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Adds probes for the tensors of an operator in a graph that PyTorch is instrumenting, once.
void addSideProfile(torch::jit::Node& node, bool hidesGradients);

/// Moves what the probes saw, if there were any, onto the node's values.
void adoptSideProfile(torch::jit::Node& node);

}  // namespace torchgraft::passes
