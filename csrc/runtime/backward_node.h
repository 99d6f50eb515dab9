// A region as one node of autograd's graph.
#pragma once

#include "csrc/runtime/plan_cache.h"

namespace torchgraft::runtime {

class Variant;

/// False where autograd has to see each operator, or would refuse to save an input.
bool mayRecordAsOne(at::ArrayRef<c10::IValue> inputs);

/// As Plan::run, and gives the results a history. The plan is one that records gradients, for `request` if
/// that is not null.
Outcome runAsOneNode(const std::shared_ptr<Variant>& variant, const PlanCache::BoundPtr& bound,
                     const ops::GradientRequest* request, torch::jit::Stack& stack);

}  // namespace torchgraft::runtime
