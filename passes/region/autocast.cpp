#include "passes/region/autocast.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "csrc/graph/modes.h"
#include "csrc/ops/aten_call.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/probe.h"
#include "csrc/ops/registry.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Node;
using torch::jit::Value;

bool hasAutocastKernel(const Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  const auto op =
      schema != nullptr ? c10::Dispatcher::singleton().findOp(schema->operator_name()) : std::nullopt;
  return op && op->hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU);
}

bool callsNoOtherOperator(const Node& node) {
  const auto definition = ops::definitionOf(node);
  return definition->isPointwise || definition->isCopy || ops::mayReturnAlias(node) ||
         definition->returnsOperand;
}

/// Autocast leaves float64 alone.
bool convertFloats(Node& node, at::ScalarType dtype) {
  const torch::jit::WithInsertPoint before(&node);
  bool hasConverted = false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* operand = node.input(i);
    const at::ScalarType own = graph::isTensor(operand) ? graph::specOf(operand).dtype : dtype;
    if (own == dtype || own == at::kDouble || !c10::isFloatingType(own)) continue;
    require(c10::isFloatingType(dtype) && dtype != at::kDouble, "autocast's choice of a dtype is not known");
    node.replaceInput(i, node.owningGraph()->insert(c10::aten::to, {operand, dtype}));
    hasConverted = true;
  }
  return hasConverted;
}

}  // namespace

bool castAsAutocastWould(Node& node) {
  const graph::Modes modes = graph::Modes::assumed();
  if (!modes.autocast) return false;
  require(modes.gradients == graph::Gradients::None, "gradients are not compiled under autocast");
  const bool hasKernel = hasAutocastKernel(node);
  if (!hasKernel && callsNoOtherOperator(node)) return false;
  const std::vector<TensorSpec> results = ops::runUnderAutocast(Operands(node), *modes.autocast);
  if (hasKernel && convertFloats(node, results.front().dtype)) return true;
  require(std::ranges::equal(ops::isAtenCall(node) ? ops::probeAtenCall(node) : ops::predictTypes(node),
                             results, {}, &TensorSpec::dtype, &TensorSpec::dtype),
          "autocast changes the operators that it calls");
  return false;
}

}  // namespace torchgraft::passes
