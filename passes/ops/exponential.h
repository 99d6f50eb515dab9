// For lowerings that apply these functions themselves.
#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::ops {

tensor::Tensor sigmoidOf(tensor::Tensor x);
tensor::Tensor logOf(tensor::Tensor x);
tensor::Tensor tanhOf(tensor::Tensor x);

}  // namespace torchgraft::ops
