#pragma once

#include "csrc/graph/spec.h"

namespace torchgraft::graph {

/// Whether a convolution's weight looks like one that counts or averages pixels, as for the mask of a partial
/// convolution. Its exact sums are then compared, so it may not take Winograd's transform.
inline bool countsPixels(const at::Tensor& weight) {
  const HiddenAtenCalls hidden;
  const at::Tensor some = weight.dim() > 1 ? weight.select(0, 0) : weight;
  return some.any().item<bool>() && (some.equal(some.round()) || some.min().equal(some.max()));
}

}  // namespace torchgraft::graph
