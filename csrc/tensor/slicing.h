#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::tensor {

/// A product of at most this depth takes no longer than a trip through memory.
bool isShallowProduct(const Node& node, const std::vector<Node>& nodes);

/// A view of pointwise work on a shallow product, as that work on a product of its own. Where a wide tensor
/// is only ever used in slices, it then never exists. Any other tensor stays as it is.
Tensor computedApart(Tensor slice);

}  // namespace torchgraft::tensor
