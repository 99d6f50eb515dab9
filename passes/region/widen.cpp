#include "passes/region/widen.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/modes.h"
#include "csrc/ops/aten_call.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "csrc/ops/widening.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Node;
using torch::jit::Value;

std::optional<at::ScalarType> dtypeOf(const Value* value) {
  if (!graph::isTensor(value) || (!value->isCompleteTensor() && !torch::jit::toIValue(value)))
    return std::nullopt;
  return graph::specOf(value).dtype;
}

bool isNarrow(const Value* value) {
  return c10::isReducedFloatingType(dtypeOf(value).value_or(at::kFloat));
}

c10::TypePtr typeWith(const Value* value, at::ScalarType dtype) {
  TensorSpec spec = graph::specOf(value);
  spec.dtype = dtype;
  return graph::typeOf(spec);
}

Value* converted(Value* value, at::ScalarType dtype) {
  return dtypeOf(value) == dtype
             ? value
             : value->owningGraph()->insert(c10::aten::to, {value, dtype})->setType(typeWith(value, dtype));
}

/// ATen converts the operands of a pointwise operator to the result's dtype, and that of a reduction to a
/// given one.
bool isRoundedFirst(const Node& node, const Value* operand) {
  const auto given = node.schema().argumentIndexWithName("dtype");
  return isNarrow(node.outputs().front()) && graph::isTensor(operand) &&
         (given ? !node.input(*given)->mustBeNone()
                : ops::definitionOf(node)->isPointwise && graph::specOf(operand).rank() > 0);
}

/// These operators also round a number, where the others compute with it in float32.
Value* roundedNumber(const Node& node, size_t position) {
  namespace aten = c10::aten;
  Value* operand = node.input(position);
  const std::array kinds{aten::add, aten::sub, aten::rsub, aten::pow};
  if (!isNarrow(node.outputs().front()) || std::ranges::count(kinds, node.kind()) == 0) return operand;
  const at::ScalarType dtype = graph::specOf(node.outputs().front()).dtype;
  if (graph::isTensor(operand))
    return graph::specOf(operand).rank() == 0 ? converted(operand, dtype) : operand;
  torch::jit::Graph& graph = *operand->owningGraph();
  const auto number = torch::jit::toIValue(operand);
  if (!number) {
    require(position < 2, "alpha varies, and has to be rounded");
    Value* tensor = graph.insert(aten::scalar_tensor, {operand}, {{"dtype", at::kFloat}});
    return converted(tensor->setType(graph::typeOf({at::kFloat})), dtype);
  }
  if (!number->isInt() && !number->isDouble()) return operand;
  const auto exact = number->toScalar().toDouble();
  const float rounded = dtype == at::kHalf ? float{at::Half(static_cast<float>(exact))}
                                           : float{at::BFloat16(static_cast<float>(exact))};
  return rounded == exact ? operand : graph.insertConstant(double{rounded});
}

void widen(Node& node) {
  torch::jit::Graph& graph = *node.owningGraph();
  const torch::jit::WithInsertPoint before(&node);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    node.replaceInput(i, roundedNumber(node, i));
    Value* operand = node.input(i);
    if (isRoundedFirst(node, operand))
      operand = converted(operand, graph::specOf(node.outputs().front()).dtype);
    if (!isNarrow(operand)) continue;
    node.replaceInput(i, converted(operand, at::kFloat));
    ops::markWidening(*node.input(i)->node());
  }
  if (const auto given = node.schema().argumentIndexWithName("dtype");
      given && isNarrow(node.outputs().front()))
    node.replaceInput(*given, graph.insertConstant(c10::IValue()));

  const torch::jit::WithInsertPoint after(node.next());
  for (Value* result : node.outputs()) {
    if (!isNarrow(result) || !result->hasUses()) continue;
    const at::ScalarType dtype = graph::specOf(result).dtype;
    Value* rounded = converted(result->setType(typeWith(result, at::kFloat)), dtype);
    result->replaceAllUsesAfterNodeWith(rounded->node(), rounded);
  }
  for (Value* unused : node.outputs()) {
    if (isNarrow(unused)) unused->setType(typeWith(unused, at::kFloat));
  }
}

}  // namespace

void widenFloats(torch::jit::Graph& graph, const cpu::MachineModel& machine) {
  for (Node* node : graph::allNodes(*graph.block())) {
    const auto definition = ops::definitionOf(*node);
    const auto has = [&](const auto& test) {
      return std::ranges::any_of(node->inputs(), test) || std::ranges::any_of(node->outputs(), test);
    };
    if (!definition->shape || ops::isAtenCall(*node) || !has(isNarrow)) continue;
    require(definition->narrowFloats != ops::NarrowFloats::LeftToAten,
            "it is not compiled for bfloat16 and float16");
    require(graph::Modes::assumed().gradients != graph::Gradients::Computed,
            "bfloat16 and float16 have no compiled derivatives");
    require(machine.isa != cpu::Isa::Portable ||
                !has([](const Value* value) { return dtypeOf(value) == at::kHalf; }),
            "float16 needs AVX2");
    if (definition->narrowFloats == ops::NarrowFloats::Widened) widen(*node);
  }
}

}  // namespace torchgraft::passes
