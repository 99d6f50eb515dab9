#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// One operator that is not compiled leaves a whole quantized stretch to PyTorch. This rewrites those that
/// differ from a compiled one only in form.
void prepareQuantized(torch::jit::Graph& graph);

}  // namespace torchgraft::passes
