// A script's `for` loop, in the form that the loop of a tensor program takes.
#pragma once

#include "passes/region/specialize.h"

namespace torchgraft::passes {

/// Takes the number of rounds and the first states. Its block takes the counter and the states, and gives the
/// next states and then other tensors. It returns the last states, and then each of the others, stacked over
/// the rounds.
c10::Symbol roundsKind();

/// Whether the node is arithmetic on integers that depend on a loop's counter, and that a kernel can do.
bool countsRounds(const torch::jit::Node& node);

/// Whether a loop computes on tensors for two rounds or more. Any other is unrolled.
bool keepsRounds(torch::jit::Node& loop, symbolic::SizeTracker& tracker);

void markAsUnrolled(torch::jit::Node& loop);

/// Replaces such a loop by a Rounds node, whose block `evaluate` specializes. A list that the loop fills, and
/// a tensor whose rows it fills, get their contents after it. Throws Unsupported.
void makeRounds(torch::jit::Node* loop, symbolic::SizeTracker& tracker, Specialization& specialization,
                const std::function<void(torch::jit::Block&)>& evaluate);

/// If a loop indexes the list that this `unbind` makes, selects from its operand instead, and returns true.
bool selectInsteadOfUnbind(torch::jit::Node* node);

}  // namespace torchgraft::passes
