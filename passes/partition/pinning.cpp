#include "passes/partition/pinning.h"

#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/region/inputs.h"

namespace torchgraft::passes {

using torch::jit::Node;
using torch::jit::Value;

bool holdsFloats(const Value* value) {
  const auto* tensor = value->type()->castRaw<c10::TensorType>();
  if (tensor != nullptr)
    return tensor->dim() == 0 && c10::isFloatingType(tensor->scalarType().value_or(at::kLong));
  return c10::FloatType::get()->isSubtypeOf(*value->type()) ||
         value->type()->isSubtypeOf(*c10::ListType::ofFloats());
}

bool mayPinValue(const Node& node) {
  if (node.kind() == c10::prim::Constant || node.kind() == c10::prim::If) return false;
  // The number of their results or rounds is part of the graph.
  if (node.kind() == c10::aten::unbind || node.kind() == c10::aten::split ||
      node.kind() == c10::aten::unsafe_split || node.kind() == c10::prim::Loop)
    return true;
  // Formulas are of integers.
  if (graph::isBookkeeping(node)) return std::ranges::any_of(node.outputs(), holdsFloats);
  if (ops::definitionOf(node)->mayPinSize) return true;
  return std::ranges::any_of(node.inputs(), [&](const Value* input) {
    const auto isAssumed = [&](const torch::jit::Use& use) {
      return use.user == &node && !ops::takesAnyNumber(node, use.offset);
    };
    return !graph::isTensor(input) && holdsFloats(input) && !torch::jit::toIValue(input) &&
           std::ranges::any_of(input->uses(), isAssumed);
  });
}

bool mayPinValues(torch::jit::Graph& region) {
  const auto isAssumed = [](const Value* input) {
    return input->type()->isSubtypeOf(*c10::NumberType::get()) && !takesRunTimeNumber(*input);
  };
  return std::ranges::any_of(region.inputs(), isAssumed) ||
         std::ranges::any_of(graph::allNodes(*region.block()),
                             [](const Node* node) { return mayPinValue(*node); });
}

}  // namespace torchgraft::passes
