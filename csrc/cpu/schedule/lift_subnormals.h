#pragma once

#include "csrc/cpu/schedule/schedule.h"

namespace torchgraft::cpu {

/// The tails of a Gaussian are subnormal, and on many CPUs a product with one takes a hundred cycles. So
/// where exponentials meet a weight, they are scaled up by a power of two, and the sums down again. That is
/// exact.
void liftSubnormals(Schedule& schedule);

}  // namespace torchgraft::cpu
