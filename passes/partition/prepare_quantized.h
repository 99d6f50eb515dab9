#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// One operator that is not compiled leaves a whole quantized stretch to PyTorch. This rewrites those that
/// differ from a compiled one only in form.
void prepareQuantized(torch::jit::Graph& graph);

/// Whether the node makes a number of a tensor only to quantize with it. That may stand before a run, which
/// it would otherwise cut in two.
bool readsScale(const torch::jit::Node& node);

}  // namespace torchgraft::passes
