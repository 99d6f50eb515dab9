#include "passes/lower/context.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/shape/plain.h"
#include "csrc/shape/promotion.h"

namespace torchgraft::passes {
namespace {

using kernel::asSizes;
using kernel::DType;
using kernel::Size;
using kernel::Sizes;
using kernel::Tensor;
using torch::jit::Value;

Tensor literal(kernel::Program& program, const at::Scalar& number, DType dtype) {
  return program.literal(
      dtype, number.isFloatingPoint() ? encode(dtype, number.toDouble()) : encode(dtype, number.toLong()));
}

}  // namespace

DType requireKernelType(at::ScalarType dtype) {
  const auto type = kernelType(dtype);
  if (!type) throw Unsupported(c10::str("kernels do not handle ", dtype));
  return *type;
}

Tensor GraphContext::tensorOf(const Value* value) {
  const auto known = tensors.find(value);
  return known != tensors.end() ? known->second : tensors[value] = lowerLeaf(value);
}

Sizes GraphContext::sizesOf(const Value* tensor) {
  if (const auto known = tensors.find(tensor); known != tensors.end()) return known->second.sizes();
  const InputSizes* input = tracker.ofInput(tensor);
  return input != nullptr ? resolve(input->sizes) : asSizes(shape::specOf(tensor).sizes);
}

Sizes GraphContext::resolve(const Sizes& sizes) const {
  return c10::fmap(sizes, [&](const Size& size) { return tracker.resolve(size); });
}

Tensor GraphContext::argument(Lowered::Argument source, at::ScalarType dtype, const Sizes& sizes,
                              const Sizes& strides) {
  const bool isFrozen = std::holds_alternative<at::Tensor>(source);
  lowered.arguments.push_back(std::move(source));
  return lowered.program.argument(requireKernelType(dtype), sizes, strides, isFrozen);
}

Tensor GraphContext::lowerLeaf(const Value* value) {
  if (const Sizes* formula = tracker.formulaOf(value)) {
    // Operators differ on a number that does not fit their dtype.
    const Size number = tracker.resolve(formula->front());
    if (tracker.isLess(number, INT32_MIN) || tracker.isLess(INT32_MAX, number)) tracker.fix(number);
    return lowered.program.literal(DType::Int64, number);
  }
  const auto constant = torch::jit::toIValue(value);
  if (!value->type()->cast<c10::TensorType>()) {
    const at::Scalar number = shape::sampleNumber(value);
    return constant ? literal(lowered.program, number, requireKernelType(number.type()))
                    : argument(value->offset(), number.type(), {}, {});
  }
  const TensorSpec spec = shape::specOf(value);
  const InputSizes* input = tracker.ofInput(value);
  const Sizes strides = input != nullptr ? resolve(input->strides) : asSizes(spec.strides);
  if (!constant) return argument(value->offset(), spec.dtype, sizesOf(value), strides);
  shape::require(shape::isPlain(constant->toTensor()) && !spec.requiresGrad,
                 "a constant is not a plain CPU tensor");
  return argument(constant->toTensor(), spec.dtype, sizesOf(value), strides);
}

Tensor NodeContext::operand(size_t position) const {
  symbolicReads_.insert(position);
  return lowered(node().input(position));
}

Tensor NodeContext::operand(size_t position, DType dtype) const {
  const Value* value = node().input(position);
  const auto number = torch::jit::toIValue(value);
  // As a bool, most numbers would not fit.
  const bool isSymbolic = assumptions().formulaOf(value) != nullptr && dtype != DType::Bool;
  return number && number->isScalar() && !isSymbolic ? literal(program(), number->toScalar(), dtype)
                                                     : operand(position).cast(dtype);
}

Sizes NodeContext::numbers(size_t position) const {
  symbolicReads_.insert(position);
  return graph_.resolve(assumptions().numbersOf(node().input(position)));
}

int64_t NodeContext::dim(size_t position) const {
  return shape::wrapDim(constant(position).toInt(), std::max<int64_t>(tensor(0).rank(), 1));
}

void NodeContext::fixOtherOperands() const {
  for (size_t i = 0; i < node().inputs().size(); ++i) {
    if (symbolicReads_.contains(i) || assumptions().formulaOf(node().input(i)) == nullptr) continue;
    for (const Size& number : numbers(i)) fixed(number);
  }
}

int64_t NodeContext::fixed(const Size& size) const {
  kernel::requireEqual(size, assumptions().exampleOf(size));
  return size.constant();
}

Size NodeContext::extent(const Size& size) const {
  return assumptions().isLess(1, size) ? size : fixed(size);
}

Size NodeContext::divide(const Size& a, const Size& b) const {
  return assumptions().resolve(assumptions().divide(a, b));
}

Tensor NodeContext::frozen(const at::Tensor& tensor) const {
  return graph_.argument(tensor, tensor.scalar_type(), asSizes(tensor.sizes().vec()),
                         asSizes(tensor.strides().vec()));
}

Tensor NodeContext::counting(const Size& count) const {
  if (!extent(count).isConstant()) return graph_.argument(Lowered::Counting{count}, at::kLong, {count}, {1});
  const shape::AskingAten asking;
  return frozen(at::arange(count.constant(), at::kLong));
}

TensorSpec NodeContext::result() const {
  return shape::specOf(node().outputs().front());
}

DType NodeContext::resultType() const {
  return requireKernelType(result().dtype);
}

Tensor NodeContext::withResultRank(Tensor x) const {
  Sizes kept = x.sizes();
  std::erase(kept, Size(1));
  size_t next = 0;
  return program().reshape(
      x, c10::fmap(result().sizes, [&](int64_t size) { return size == 1 ? Size(1) : kept.at(next++); }));
}

}  // namespace torchgraft::passes
