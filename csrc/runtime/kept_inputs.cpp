#include "csrc/runtime/kept_inputs.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include "csrc/runtime/variant.h"
#include "passes/region/inputs.h"

namespace torchgraft::runtime {
namespace {

/// Larger weights are not copied. ATen saves nearly all of them, and then no one may write to them.
constexpr int64_t kSmallWeightBytes = 8192;

int64_t bytesOf(const at::Tensor& tensor) {
  return static_cast<int64_t>(
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize()));
}

/// A tensor with a history is not kept itself: after `x += f(x)`, it would hold the node that holds it.
at::Tensor withoutHistory(const at::Tensor& tensor) {
  if (tensor.requires_grad() && tensor.is_leaf()) return tensor;
  at::Tensor data = tensor.tensor_data();
  return tensor.requires_grad() ? data.set_requires_grad(true) : data;
}

}  // namespace

KeptInputs::KeptInputs(at::ArrayRef<c10::IValue> inputs, const Variant& variant) {
  int64_t total = 0;
  inputs_.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    requiresGrad_.push_back(inputs[i].isTensor() && inputs[i].toTensor().requires_grad());
    if (!inputs[i].isTensor()) {
      inputs_.push_back(outlineOf(inputs[i]));
      continue;
    }
    const at::Tensor& tensor = inputs[i].toTensor();
    if (tensor.use_count() > 1 || tensor.storage().use_count() > 1) {
      const int64_t bytes = bytesOf(tensor);
      const bool isCopied = bytes <= kSmallWeightBytes || !variant.isWeight(i);
      watched_.push_back({i, static_cast<uint32_t>(tensor._version()),
                          isCopied ? std::exchange(total, total + bytes) : -1, bytes});
    }
    inputs_.emplace_back(variant.isWeight(i) && tensor.is_leaf() ? tensor : withoutHistory(tensor));
  }
  const std::vector<size_t>& identified = variant.signatures().identified();
  for (size_t i = 0; !identified.empty() && i < inputs.size(); ++i)
    inputs_[i] = inputs_[passes::identityOf(inputs, i, identified)];
  copies_ = c10::GetCPUAllocator()->allocate(total);
  for (const Watched& one : watched_) {
    if (one.offset >= 0)
      std::copy_n(static_cast<const char*>(dataOf(inputs[one.position].toTensor())), one.bytes,
                  static_cast<char*>(copies_.get()) + one.offset);
  }
}

KeptInputs::Now KeptInputs::now() const {
  Now now{inputs_, std::vector<bool>(inputs_.size())};
  for (const Watched& one : watched_) {
    const at::Tensor& tensor = inputs_[one.position].toTensor();
    now.changed[one.position] = tensor._version() != one.version;
    if (one.offset < 0 || bytesOf(tensor) != one.bytes) {
      if (now.changed[one.position] || one.offset >= 0) now.lost.push_back(one.position);
      continue;
    }
    // A write through `.data` or NumPy leaves the version as it is.
    const std::span copy(static_cast<const char*>(copies_.get()) + one.offset, one.bytes);
    const bool isThere =
        tensor.storage().nbytes() >= tensor.storage_offset() * tensor.itemsize() + copy.size();
    if (isThere && std::ranges::equal(copy, std::span(static_cast<const char*>(dataOf(tensor)), one.bytes)))
      continue;
    at::Tensor old = at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
    std::ranges::copy(copy, static_cast<char*>(old.mutable_data_ptr()));
    old.set_requires_grad(tensor.requires_grad());
    std::ranges::replace_if(now.inputs, [&](const c10::IValue& input) { return input.is(tensor); }, old);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const c10::IValue switched = now.inputs[i];
    if (!switched.isTensor() || switched.toTensor().requires_grad() == requiresGrad_[i]) continue;
    std::ranges::replace_if(
        now.inputs, [&](const c10::IValue& input) { return input.is(switched); },
        switched.toTensor().tensor_data().set_requires_grad(requiresGrad_[i]));
  }
  return now;
}

}  // namespace torchgraft::runtime
