// Operators whose in-place forms replace a tensor's elements, and the nodes that stand for a write to a view.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

TensorSpec likeSelf(const Operands& operands) {
  return copyOf(operands.tensor(0));
}

TensorSpec overwrittenSelf(const Operands& operands) {
  TensorSpec result = likeSelf(operands);
  const TensorSpec source = operands.tensor(1);
  require(at::is_expandable_to(source.sizes, result.sizes) && source.device == result.device,
          "the source does not broadcast to the target, or is on another device");
  result.requiresGrad |= source.requiresGrad && c10::isFloatingType(result.dtype);
  return result;
}

/// Unlike other copies, it keeps the gaps of a target that does not overlap itself.
TensorSpec copyShape(const Operands& operands) {
  TensorSpec result = overwrittenSelf(operands);
  const TensorSpec self = operands.tensor(0);
  if (at::has_internal_overlap(metaTensor(self)) != at::MemOverlap::Yes) result.strides = self.strides;
  return result;
}

TensorSpec fillShape(const Operands& operands) {
  if (!operands.isTensor(1)) {
    requireNumbersFit(operands, operands.tensor(0).dtype);
    return likeSelf(operands);
  }
  require(operands.tensor(1).rank() == 0 && operands.tensor(1).dtype == operands.tensor(0).dtype,
          "the value has dimensions, or another dtype");
  return overwrittenSelf(operands);
}

Tensor secondOperand(const Lowering& in) {
  return in.program().broadcast(in[1], in.sizesOf(0));
}

Tensor overwrite(const Lowering& in) {
  const std::vector<tensor::Node>& nodes = in.program().nodes();
  const Tensor part = in.operand(1);
  require(nodes[part.id].base == in.operand(0).id, "a write goes to a place that only the call knows");
  return in.program().overwrite(part, in.operand(2));
}

void registerNodes() {
  const auto declare = [](const char* name, const char* operands) {
    const auto never = [](torch::jit::Stack&) { throw std::logic_error("this node is only ever lowered"); };
    return torch::jit::Operator(c10::str(name, operands, " -> Tensor"), never,
                                c10::AliasAnalysisKind::FROM_SCHEMA);
  };
  const torch::jit::RegisterOperators registration(
      {declare(kOwnCopy, "(Tensor self, int[] strides)"),
       declare(kOverwrite, "(Tensor self, Tensor part, Tensor values)")});
}

}  // namespace

void defineWrites(Definer& op) {
  op("copy").set(&OpDef::isCopy).shape(copyShape).lowersTo(secondOperand);
  op("fill.Scalar fill.Tensor").set(&OpDef::isCopy).shape(fillShape).lowersTo(secondOperand);
  op("zero").set(&OpDef::isCopy).shape(likeSelf).lowersTo([](const Lowering& in) {
    return in.program().broadcast(in.program().literal(in.resultType(), 0), in.sizesOf(0));
  });
  op("copy fill.Scalar fill.Tensor zero").set(&OpDef::ignoresSelf);

  registerNodes();
  op(kOwnCopy).lowersTo([](const Lowering& in) { return in.program().ownCopy(in[0], in.numbers(1)); });
  op(kOwnCopy).shape([](const Operands& operands) {
    TensorSpec result = likeSelf(operands);
    result.strides = operands.constant(1).toIntVector();
    return result;
  });
  op(kOverwrite).shape(likeSelf).lowersTo(overwrite);
}

}  // namespace torchgraft::ops
