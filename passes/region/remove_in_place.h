#pragma once

#include "passes/region/specialize.h"

namespace torchgraft::passes {

struct Writes {
  /// For each input, and each value that stands for a tensor after some writes: how many there were.
  std::unordered_map<const torch::jit::Value*, tensor::Size> counts;
  /// Views of inputs, each followed by its new contents, in the order of the writes.
  std::vector<torch::jit::Value*> commits;
};

/// Makes each in-place operator of a specialized region out-of-place. Later nodes get new values, and new
/// views of those. The graph's outputs still refer to the inputs themselves, which will have changed by then.
/// Throws Unsupported where ATen's result would depend on the order of its loops.
Writes removeInPlace(torch::jit::Graph& graph, Specialization& specialization);

}  // namespace torchgraft::passes
