// Translates primitive operators into a tensor program.
#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::passes {

/// `graph` is fully typed, and its first outputs are to be laid out as `results` are. Any others are pairs: a
/// view of an input, and what to commit to it. With a `request`, the program gets a backward. Throws
/// Unsupported.
ops::Lowered lower(const torch::jit::Graph& graph, at::ArrayRef<TensorSpec> results,
                   symbolic::SizeTracker& tracker, const cpu::MachineModel& machine,
                   const std::set<size_t>& packedInputs = {}, const ops::GradientRequest* request = nullptr);

}  // namespace torchgraft::passes
