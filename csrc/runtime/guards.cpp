#include "csrc/runtime/guards.h"

#include <ATen/Context.h>
#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include "csrc/config/config.h"
#include "csrc/graph/modes.h"
#include "csrc/graph/plain.h"
#include "csrc/graph/spec.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/overrides.h"
#include "csrc/runtime/worker.h"

namespace torchgraft::runtime {

bool isSwitchedOn() {
  return config::current() != nullptr && torch::jit::tensorExprFuserEnabled() &&
         torch::jit::getGraphExecutorOptimize();
}

const char* whyNotEligible(OverrideWatch* overrides) {
  if (!isSwitchedOn()) return "the plugin or PyTorch's fusion is off";
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  if (!c10::default_included_set.isSupersetOf(keys.included_) ||
      !keys.excluded_.isSupersetOf(c10::default_excluded_set.remove(c10::DispatchKey::AutocastCPU)))
    return "another device's autocast, a dispatch mode, a function transform or a tracer is active";
  if (at::globalContext().deterministicAlgorithms()) {
    // A model's first call runs on ATen whatever we do, and kernels round differently.
    TORCH_WARN_ONCE("torchgraft runs no compiled code while deterministic algorithms are on.");
    return "deterministic algorithms are on";
  }
  if (!roundsToNearest()) {
    TORCH_WARN_ONCE("torchgraft runs no compiled code on a thread that does not round to nearest.");
    return "the rounding mode is not to nearest";
  }
  return hasOverriddenKernel(overrides != nullptr && overrides->hasChanged())
             ? "one of ATen's kernels is overridden"
             : nullptr;
}

Guard::Guard(const torch::jit::Node& node) : types_(node.tys(c10::attr::types)) {
  StorageHolders holders(*node.owningGraph());
  Worker::instance().runHere([&] {
    for (const at::Tensor& constant : node.ts(c10::attr::value)) {
      watched_.emplace_back(constant, holders).noteCopy();
      if (watched_.back().isWatchable()) continue;
      watched_.pop_back();
      const graph::HiddenAtenCalls hidden;
      copied_.emplace_back(constant, constant.clone());
    }
  });
}

bool Guard::holds(at::ArrayRef<c10::IValue> tensors) const {
  const auto isOfType = [](const c10::IValue& input, const c10::TypePtr& type) {
    const at::Tensor& tensor = input.toTensor();
    return (graph::isPlain(tensor) || graph::isPlain(tensor, c10::DispatchKey::CUDA)) &&
           type->expectRef<c10::TensorType>().matchTensor(tensor);
  };
  const auto isUnchanged = [](const std::pair<at::Tensor, at::Tensor>& constant) {
    const auto& [now, then] = constant;
    const graph::HiddenAtenCalls hidden;
    return now.options().type_equal(then.options()) && now.equal(then);
  };
  return whyNotEligible() == nullptr && !graph::isAutocastOn() &&
         std::ranges::equal(tensors, types_, isOfType) && WatchedConstant::areUnchanged(watched_) &&
         std::ranges::all_of(copied_, isUnchanged);
}

bool wantsGradient(at::ArrayRef<c10::IValue> values) {
  if (!c10::GradMode::is_enabled()) return false;
  return std::ranges::any_of(values, [](const c10::IValue& value) {
    if (value.isList()) return wantsGradient(value.toListRef());
    if (value.isTuple()) return wantsGradient(value.toTupleRef().elements());
    return value.isTensor() && value.toTensor().requires_grad() && value.toTensor().is_cpu();
  });
}

}  // namespace torchgraft::runtime
