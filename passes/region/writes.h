// What a region's nodes may change that others can see. The answers hold for every branch, and need no types.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <set>

namespace torchgraft::passes {

/// Whether the node makes a view of its first operand, or may return it.
bool passesOnMemory(const torch::jit::Node& node);

/// Whether an in-place operator writes to the value, or to a view of it.
bool isWrittenThrough(const torch::jit::Value& value);

/// The in-place operators whose writes can be seen under another name than that of their operand.
std::vector<const torch::jit::Node*> sharedWrites(torch::jit::Graph& graph);

/// The positions of the tensors, objects and dicts among the inputs that the graph may change.
std::set<size_t> changedInputs(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
