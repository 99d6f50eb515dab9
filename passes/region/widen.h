#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::passes {

/// Makes the operators of a typed graph compute in float32 where they would in bfloat16 or float16. Each
/// one's results are rounded, as ATen's are. Throws Unsupported.
void widenFloats(torch::jit::Graph& graph, const cpu::MachineModel& machine);

}  // namespace torchgraft::passes
