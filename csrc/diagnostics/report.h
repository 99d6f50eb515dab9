// The summary that TORCHGRAFT_REPORT asks for, on standard error as the process ends.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::diagnostics {

enum class Finding : uint8_t {
  Compiled,  ///< A plan.
  LeftOut,   ///< An operator that PyTorch runs, and why.
  Fallback,  ///< Why a call of a region ran its original nodes.
  Off,       ///< Why a call of a function met no pass.
};

/// Has the report printed at exit, once however often it is called.
void startReport();
bool isReporting();

/// Counts one more. These do nothing unless the report has been started.
void report(Finding finding, std::string_view text);
void reportPlan(const torch::jit::Graph& region);

/// The first few kinds of operator in it, as in "linear, relu".
std::string summaryOf(const torch::jit::Graph& region);

}  // namespace torchgraft::diagnostics
