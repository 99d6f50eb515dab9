// What a call must satisfy before anything but its original nodes may run.
#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

namespace torchgraft::runtime {

/// Whether the plugin and PyTorch's own switches for fusion are on.
bool isSwitchedOn();

/// Also that no autocast, dispatch mode, function transform or tracer is active on this thread.
bool isThreadEligible();

/// The test of a Guard node.
bool haveTypes(at::ArrayRef<c10::IValue> tensors, at::ArrayRef<c10::TypePtr> types);

/// The test of a WantsGradient node.
bool wantsGradient(at::ArrayRef<c10::IValue> values);

}  // namespace torchgraft::runtime
