#pragma once

#include "csrc/cpu/schedule/schedule.h"

namespace torchgraft::cpu {

/// Where one kernel assembles a buffer from interleaved parts, as Winograd's output transform does, and only
/// a pointwise kernel reads it, the first applies the second to each part. The buffer then never exists.
void mergeEpilogues(Schedule& schedule, const MachineModel& machine);

}  // namespace torchgraft::cpu
