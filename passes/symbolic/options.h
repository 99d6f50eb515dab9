#pragma once

#include "passes/symbolic/tracker.h"

namespace torchgraft::passes {

/// For an operator that a rule will replace. Rules read its options as plain numbers, and know nothing of the
/// checks by which ATen raises or picks a kernel. This makes the plan assume what the example showed of both.
void assumeOptionsAndChecks(torch::jit::Node& node, SizeTracker& tracker);

}  // namespace torchgraft::passes
