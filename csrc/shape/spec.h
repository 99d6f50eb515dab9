// Conversions between specs, types and tensors, and what shape functions have in common.
#pragma once

#include <ATen/record_function.h>
#include <torchgraft/shape.h>

namespace torchgraft::shape {

/// Throws Unsupported, which leaves the node to ATen, unless `condition` holds.
inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Unsupported(otherwise);
}

/// Hides the compiler's own calls into ATen from autograd, dispatch modes, the tracer and the profiler.
class AskingAten {
  c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
  at::DisableRecordFunctionGuard records_;
};

TensorSpec specOf(const at::Tensor& tensor);
/// Throws NotKnown.
TensorSpec specOf(const torch::jit::Value* value);
c10::TensorTypePtr typeOf(const TensorSpec& spec);

/// A constant, or a number or list of numbers that follows from constants and the sizes in types.
std::optional<c10::IValue> knownValue(const torch::jit::Value* value);

/// A tensor with no data, through which ATen can be asked about layouts.
at::Tensor metaTensor(const TensorSpec& spec);

/// Runs a view operator with `self` as its first operand, on no data. Other operands come from the graph.
std::vector<at::Tensor> runView(const Operands& operands, const TensorSpec& self);

/// A copy with the given MemoryFormat, or with None or Preserve, the strides that ATen's copies keep.
TensorSpec copyOf(const TensorSpec& source, const c10::IValue& memoryFormat = {});

int64_t wrapDim(int64_t dim, int64_t rank);

/// The constant operand of that name, or None if the overload has no such argument.
c10::IValue namedConstant(const Operands& operands, const std::string& name);

/// What the `dim` argument of a reduction selects, in ascending order. None and [] mean all.
std::vector<int64_t> reducedDims(const Operands& operands);

}  // namespace torchgraft::shape
