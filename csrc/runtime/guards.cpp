#include "csrc/runtime/guards.h"

#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include "csrc/runtime/settings.h"
#include "csrc/shape/plain.h"

namespace torchgraft::runtime {

bool isSwitchedOn() {
  return settings.load().isEnabled && torch::jit::tensorExprFuserEnabled() &&
         torch::jit::getGraphExecutorOptimize();
}

bool isThreadEligible() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  return isSwitchedOn() && c10::default_included_set.isSupersetOf(keys.included_) &&
         keys.excluded_.isSupersetOf(c10::default_excluded_set);
}

bool haveTypes(at::ArrayRef<c10::IValue> tensors, at::ArrayRef<c10::TypePtr> types) {
  return isThreadEligible() &&
         std::ranges::equal(tensors, types, [](const c10::IValue& input, const c10::TypePtr& type) {
           const at::Tensor& tensor = input.toTensor();
           return (shape::isPlain(tensor) || shape::isPlain(tensor, c10::DispatchKey::CUDA)) &&
                  type->expectRef<c10::TensorType>().matchTensor(tensor);
         });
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
