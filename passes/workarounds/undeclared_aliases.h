// Some operators return their operand, or a view of it, though their schemas promise a new tensor. Seen in
// PyTorch 2.14.
#pragma once

#include "csrc/graph/quantized.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"

namespace torchgraft::passes {

inline void declareHiddenAliases(ops::Definer& op) {
  const auto declare = [&](const char* name, const ops::NodeTest& test) {
    for (const auto& overload : torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(name)))
      op(ops::overloadName(overload->schema())).set(&ops::OpDef::hidesAlias, test);
  };
  // clang-format off
  for (const char* name : {
      "aten::_unsafe_view", "aten::align_tensors", "aten::alpha_dropout", "aten::atleast_1d", "aten::atleast_2d",
      "aten::atleast_3d", "aten::broadcast_tensors", "aten::cartesian_prod", "aten::conj_physical",
      "aten::dropout", "aten::feature_alpha_dropout", "aten::feature_dropout",
      "aten::meshgrid", "aten::sum_to_size", "aten::to_dense", "aten::type_as", "aten::unsafe_chunk",
      "aten::unsafe_split", "aten::unsafe_split_with_sizes", "prim::ConstantChunk"}) {
    declare(name, [](const torch::jit::Node&) { return true; });
  }
  // clang-format on

  declare("aten::dequantize",
          [](const torch::jit::Node& node) { return !graph::isQuantized(node.input(0)); });
  // Of one operand, it may be a view.
  declare("aten::einsum", [](const torch::jit::Node& node) {
    const torch::jit::Node* operands = node.inputs().size() > 1 ? node.input(1)->node() : nullptr;
    return operands != nullptr &&
           (operands->kind() != c10::prim::ListConstruct || operands->inputs().size() < 2);
  });
}

}  // namespace torchgraft::passes
