#include "csrc/runtime/state.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Dict.h>

#include <span>

#include "csrc/graph/plain.h"

namespace torchgraft::runtime {
namespace {

std::span<const char> bytesOf(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const auto* start = static_cast<const char*>(impl.unsafe_storage().data());
  return {start + impl.storage_offset() * impl.dtype().itemsize(),
          at::detail::computeStorageNbytes(impl.sizes(), impl.strides(), impl.dtype().itemsize())};
}

c10::IValue copyOf(const c10::IValue& input) {
  if (input.isObject()) return input.toObject()->copy();
  if (input.isGenericDict()) return input.toGenericDict().copy();
  if (!input.isTensor() || !graph::isPlain(input.toTensor()) || input.toTensor().numel() == 0) return input;
  const at::Tensor& tensor = input.toTensor();
  at::Tensor copy = at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
  std::ranges::copy(bytesOf(tensor), static_cast<char*>(copy.mutable_data_ptr()));
  return copy.set_requires_grad(tensor.requires_grad());
}

}  // namespace

bool mayOverlap(const at::Tensor& a, const at::Tensor& b) {
  const auto overlap = [](std::span<const char> x, std::span<const char> y) {
    return std::less()(x.data(), y.data() + y.size()) && std::less()(y.data(), x.data() + x.size());
  };
  const auto storageOf = [](const at::Tensor& tensor) {
    const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
    return std::span(static_cast<const char*>(storage.data()), storage.nbytes());
  };
  return overlap(storageOf(a), storageOf(b)) && overlap(bytesOf(a), bytesOf(b));
}

torch::jit::Stack withOwnState(at::ArrayRef<c10::IValue> inputs, const std::set<size_t>& changed) {
  torch::jit::Stack own = inputs.vec();
  for (const size_t position : changed) {
    const c10::IValue copy = copyOf(inputs[position]);
    std::ranges::replace_if(own, [&](const c10::IValue& input) { return input.is(inputs[position]); }, copy);
  }
  return own;
}

}  // namespace torchgraft::runtime
