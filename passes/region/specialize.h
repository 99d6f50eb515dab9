#pragma once

#include "csrc/symbolic/tracker.h"
#include "passes/region/slots.h"

namespace torchgraft::passes {

struct Specialization {
  std::unordered_set<const torch::jit::Node*> views;
  std::unordered_set<const torch::jit::Node*> folded;  ///< Constant tensors that the graph used to compute.
  std::vector<SlotWrite> slotWrites;
  /// The in-place operators that stand for one in each round of a loop, and the number of rounds.
  std::unordered_map<const torch::jit::Node*, tensor::Size> repeats;
};

/// Leaves a straight line of typed tensor operators. Branches, checks, sizes, lists, dicts and conversions
/// that return their operand are all resolved. A loop is unrolled, or becomes a Rounds node. Throws
/// Unsupported.
Specialization evaluatePartially(torch::jit::Graph& graph, symbolic::SizeTracker& tracker);

/// Folds those of `nodes` that compute with the sizes of typed tensors, as the targets of decompositions do.
void foldSizes(at::ArrayRef<torch::jit::Node*> nodes, symbolic::SizeTracker& tracker);

}  // namespace torchgraft::passes
