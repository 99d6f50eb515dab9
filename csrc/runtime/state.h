// The inputs that a region changes.
#pragma once

#include <ATen/core/stack.h>

#include <set>

namespace torchgraft::runtime {

/// Whether two dense tensors may have an element in common.
bool mayOverlap(const at::Tensor& a, const at::Tensor& b);

/// With copies in the place of those at `changed`, so that a region can run once more and no one can tell.
torch::jit::Stack withOwnState(at::ArrayRef<c10::IValue> inputs, const std::set<size_t>& changed);

}  // namespace torchgraft::runtime
