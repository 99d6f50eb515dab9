// PyTorch 2.7 exports these, but installs no header for them.
#pragma once

#include <torch/csrc/Export.h>

namespace torch::jit {

// NOLINTBEGIN(readability-identifier-naming)
TORCH_API bool canFuseOnCPU();
TORCH_API bool canFuseOnGPU();
TORCH_API void overrideCanFuseOnCPU(bool value);
// NOLINTEND(readability-identifier-naming)

}  // namespace torch::jit
