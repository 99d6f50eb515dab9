// Finds the stretches of a graph that can be treated as one operator.
#pragma once

#include "csrc/graph/bookkeeping.h"
#include "passes/partition/hoist.h"

namespace torchgraft::passes {

/// Consecutive nodes of one block, leaving out constants.
using Run = std::vector<torch::jit::Node*>;

/// Is asked about each node that would join a run, and then about those in the branches that it took. It
/// may mark one as a call to ATen, which joins only a run that has computed something.
using NodeFilter = std::function<bool(torch::jit::Node&)>;

struct RunRules {
  Assume assume = Assume::Stable;
  /// Runs may hold what a plan can turn out to refuse: shared writes, attributes, dicts and loops.
  bool isHopeful = true;
  bool endsAtObserved = false;  ///< See observed.h.
};

/// The longest runs in `block` and the blocks inside it. No tensor operator is moved, so the order of
/// writes, random draws and errors stays as it is. Only reads of attributes and modes, and arithmetic on
/// numbers, are hoisted out of a run's way.
std::vector<Run> findRuns(torch::jit::Block& block, const NodeFilter& accepts, const RunRules& rules = {});

/// Whether the node, or one inside it, is compiled and does more than make a view or a copy.
bool computes(torch::jit::Node* node);

}  // namespace torchgraft::passes
