#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

namespace torchgraft::graph {

/// Whether operators on this tensor come down to arithmetic on its memory: it is dense, on the given back
/// end, has no lazy negation or subclass behaviour, and no one wants a gradient or a tangent of it.
inline bool isPlain(const at::Tensor& tensor, c10::DispatchKey backend = c10::DispatchKey::CPU) {
  constexpr c10::DispatchKeySet kHarmless =
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.key_set() - kHarmless != c10::DispatchKeySet(backend)) return false;
  return impl.autograd_meta() == nullptr ||
         (!(impl.requires_grad() && c10::GradMode::is_enabled()) && !tensor._fw_grad(/*level=*/0).defined());
}

}  // namespace torchgraft::graph
