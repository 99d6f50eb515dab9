#pragma once

#include "csrc/cpu/schedule/schedule.h"

namespace torchgraft::cpu {

/// A scatter or a write changes a copy of its operand. Where nothing needs the operand afterwards, this puts
/// it in the copy's buffer from the start.
void elideCopies(Schedule& schedule);

}  // namespace torchgraft::cpu
