// Describes graphs to the thread's Recording, and to the report. Without either, nothing here does anything.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::diagnostics {

/// Notes why the node is not compiled, and returns false.
bool leaveOut(torch::jit::Node& node, std::string_view reason);

/// Notes that the profiling run did not reach the node, so that it is not listed in its region.
void noteNotReached(torch::jit::Node& node);

/// Describes an optimized graph to the recording, and puts a Tick before each of its steps.
void instrument(torch::jit::Graph& graph);

/// The step of an operator that a region leaves to ATen.
std::optional<size_t> stepOfCall(const torch::jit::Node& node);

/// For the nodes of a region that run as a graph of their own: puts Ticks around those operators.
void instrumentCalls(torch::jit::Graph& graph);

}  // namespace torchgraft::diagnostics
