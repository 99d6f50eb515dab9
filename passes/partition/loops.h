// Which of a script's loops a plan can run as a loop of its own, and how they reach it.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Whether the node is a `for` loop that carries only tensors, computes on them with compiled operators, and
/// only indexes or scales with its counter.
bool mayBecomeRounds(torch::jit::Node& node);

/// Whether a loop goes over a list of numbers that a module holds. Such a one is short, and a plan unrolls
/// it.
bool followsStructure(const torch::jit::Node& loop);

/// PyTorch would unroll such a loop eight times, and add another for the rest. The first of these two keeps
/// it from that before it profiles, and the second undoes the change afterwards.
void keepLoopsRolled(torch::jit::Graph& graph);
void releaseLoops(torch::jit::Graph& graph);

/// Makes such loops carry the elements of their tuples.
void unpackCarriedTuples(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
