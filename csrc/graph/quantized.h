// Quantized tensors, and the objects in which PyTorch keeps quantized weights.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

/// By its type. Of a list, whether an element is.
inline bool isQuantized(const torch::jit::Value* value) {
  if (value->node()->kind() == c10::prim::ListConstruct)
    return std::ranges::any_of(value->node()->inputs(), isQuantized);
  const auto* type = value->type()->castRaw<c10::TensorType>();
  return type != nullptr && c10::isQIntType(type->scalarType().value_or(at::kFloat));
}

inline bool touchesQuantized(const torch::jit::Node& node) {
  return std::ranges::any_of(node.inputs(), isQuantized) || std::ranges::any_of(node.outputs(), isQuantized);
}

/// No operator changes the weights in one. A module gets new ones in a new object.
inline bool isPackedWeight(const c10::IValue& value) {
  if (!value.isObject() || value.toObjectRef().slots().size() != 1 ||
      !value.toObjectRef().getSlot(0).isCapsule())
    return false;
  const std::string& name = value.toObjectRef().type()->name().value().qualifiedName();
  return name.starts_with("__torch__.torch.classes.quantized.") ||
         name == "__torch__.torch.classes.rnn.CellParamsBase";
}

/// It identifies the weight.
inline c10::intrusive_ptr<torch::CustomClassHolder> contentsOf(const c10::IValue& packedWeight) {
  return packedWeight.toObjectRef().getSlot(0).toCapsule();
}

}  // namespace torchgraft::graph
