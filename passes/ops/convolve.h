// A convolution is a product over a strided view of a padded buffer.
#pragma once

#include "passes/ops/window.h"

namespace torchgraft::ops {

/// `weight` is (outputs, channels of a group, the window's lengths).
Tensor convolve(const Lowering& in, Tensor x, Tensor weight, int64_t groups, const Window& window);

/// For one group. Null where that does not apply, or does not pay.
std::optional<Tensor> convolveByWinograd(const Lowering& in, Tensor x, Tensor weight, const Window& window);

/// `weight` is (channels, outputs of a group, the window's lengths). The operator gives the other options.
Tensor convolveTransposed(const Lowering& in, Tensor x, Tensor weight, int64_t groups);

/// Of a weight with sizes (outputs..., inputs, lengths...). The inputs come next to last in memory.
Tensor copyWithOutputsLast(Tensor weight, size_t outputDims = 1);

}  // namespace torchgraft::ops
