#pragma once

#include "csrc/graph/spec.h"

namespace torchgraft::graph {

/// Whether a convolution's weight looks like one that counts or averages pixels, as for the mask of a partial
/// convolution. Its exact sums are then compared, so it may not take Winograd's transform. The first filter
/// that is not zero decides.
inline bool countsPixels(const at::Tensor& weight) {
  const HiddenAtenCalls hidden;
  const at::Tensor filters = weight.dim() > 1 ? weight : weight.unsqueeze(0);
  for (int64_t output = 0; output < filters.size(0); ++output) {
    const at::Tensor filter = filters.select(0, output);
    if (filter.any().item<bool>()) return filter.equal(filter.round()) || filter.min().equal(filter.max());
  }
  return false;
}

}  // namespace torchgraft::graph
