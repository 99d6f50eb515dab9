#include "csrc/runtime/signature.h"

#include <bit>
#include <cfloat>

#include "csrc/graph/plain.h"
#include "csrc/graph/quantized.h"
#include "csrc/runtime/process_state.h"
#include "passes/region/inputs.h"

namespace torchgraft::runtime {
namespace {

/// Starts each input's part of a signature, unless that is a tensor's, which starts with its dtype.
enum Tag : int8_t {
  kNone = -1,
  kBool = -2,
  kInt = -3,
  kFloat = -4,
  kIntList = -5,
  kString = -6,
  kDevice = -7,
  kFloatList = -8,
  kPackedWeight = -9,
  kOpaque = -10
};

bool describeTensor(const at::Tensor& tensor, Signature& signature) {
  if (!graph::isPlain(tensor) || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return false;

  signature.append({static_cast<int64_t>(tensor.scalar_type()), tensor.dim(),
                    static_cast<int64_t>(tensor.requires_grad())});
  signature.append(tensor.sizes().begin(), tensor.sizes().end());
  signature.append(tensor.strides().begin(), tensor.strides().end());
  return true;
}

/// With gradients off, views of such a tensor require none, and ATen picks kernels by that.
bool requiresGradUnlikeItsBase(const c10::IValue& input) {
  if (!input.isTensor()) return false;
  const at::Tensor& tensor = input.toTensor();
  return tensor.requires_grad() && tensor.is_view() && !tensor._base().requires_grad();
}

/// A run-time number must fit every dtype of its kind, as operators differ on those that do not.
bool describeRunTimeNumber(const c10::IValue& number, Signature& signature) {
  signature.push_back(number.isInt() ? kInt : kFloat);
  if (number.isDouble()) return std::abs(number.toDouble()) <= FLT_MAX || !std::isfinite(number.toDouble());
  return std::in_range<int32_t>(number.toInt());
}

bool describeValue(const c10::IValue& input, bool takesRunTimeNumber, Signature& signature) {
  if (input.isTensor()) return describeTensor(input.toTensor(), signature);
  if (takesRunTimeNumber && (input.isInt() || input.isDouble()))
    return describeRunTimeNumber(input, signature);
  if (input.isNone()) {
    signature.push_back(kNone);
  } else if (input.isBool()) {
    signature.append({kBool, static_cast<int64_t>(input.toBool())});
  } else if (input.isInt()) {
    signature.append({kInt, input.toInt()});
  } else if (input.isDouble()) {
    signature.append({kFloat, std::bit_cast<int64_t>(input.toDouble())});
  } else if (input.isIntList()) {
    signature.append({kIntList, std::ssize(input.toListRef())});
    for (const c10::IValue& element : input.toListRef()) signature.push_back(element.toInt());
  } else if (input.isDoubleList()) {
    signature.append({kFloatList, std::ssize(input.toListRef())});
    for (const c10::IValue& element : input.toListRef())
      signature.push_back(std::bit_cast<int64_t>(element.toDouble()));
  } else if (input.isString()) {
    signature.append({kString, std::ssize(input.toStringRef())});
    signature.append(input.toStringRef().begin(), input.toStringRef().end());
  } else if (input.isDevice()) {
    signature.append({kDevice, static_cast<int64_t>(input.toDevice().type()), input.toDevice().index()});
  } else if (graph::isPackedWeight(input)) {  // A plan that uses it keeps it, and so its address.
    signature.append({kPackedWeight, reinterpret_cast<intptr_t>(graph::contentsOf(input).get())});
  } else {
    signature.push_back(kOpaque);  // Only a branch that is not taken may use it.
  }
  return true;
}

}  // namespace

SignatureBuilder::SignatureBuilder(torch::jit::Graph& region)
    : identified_(passes::identifiedInputs(region)) {
  for (const torch::jit::Value* input : region.inputs())
    takesRunTimeNumber_.push_back(passes::takesRunTimeNumber(*input));
}

bool SignatureBuilder::describe(at::ArrayRef<c10::IValue> inputs, size_t position,
                                Signature& signature) const {
  if (!identified_.empty())
    signature.push_back(static_cast<int64_t>(passes::identityOf(inputs, position, identified_)));
  return describeValue(inputs[position], takesRunTimeNumber_[position], signature);
}

bool SignatureBuilder::build(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose,
                             Signature& signature) const {
  signature.append({processState(), purpose.number()});
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!describe(inputs, i, signature) ||
        (!purpose.recordsGradients && requiresGradUnlikeItsBase(inputs[i])))
      return false;
  }
  return true;
}

}  // namespace torchgraft::runtime
