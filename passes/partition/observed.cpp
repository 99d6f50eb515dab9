#include "passes/partition/observed.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Value;
namespace prim = c10::prim;

c10::Symbol observedKey() {
  static const auto kKey = c10::Symbol::attr("observed");
  return kKey;
}

/// As `autograd.grad`, `retain_grad` and a call to Python do.
bool handsOut(const Node& node) {
  return graph::writesSlot(node) || node.kind() == c10::aten::grad || node.kind() == c10::aten::retain_grad ||
         (node.hasSideEffects() && node.kind() != prim::Print);
}

bool onlyCarries(const Node& node) {
  return graph::isContainerOperation(node) &&
         (node.inputs().empty() || !graph::isTensor(node.input(0)) || node.kind().is_prim());
}

void mark(Value* value, std::unordered_set<const Value*>& seen) {
  if (!graph::holdsTensors(value->type()) || !seen.insert(value).second) return;
  Node& node = *value->node();
  for (const torch::jit::Use& use : value->uses()) {
    if (use.offset == 0 && graph::changesList(*use.user)) mark(use.user->inputs().back(), seen);
  }
  for (Block* block : node.blocks())
    mark(block->outputs()[value->offset() + (node.kind() == prim::Loop ? 1 : 0)], seen);
  const auto definition = ops::definitionOf(node);
  if (onlyCarries(node)) {
    for (Value* element : node.inputs()) mark(element, seen);
    return;
  }
  if (definition->returnsOperand ||
      (definition->isCopy && ops::mayReturnAlias(node) && !ops::outOfPlaceKind(node)))
    mark(node.input(0), seen);
  const auto* type = value->type()->castRaw<c10::TensorType>();
  const bool mayHaveGradient =
      type != nullptr && c10::isFloatingType(type->scalarType().value_or(at::kFloat));
  const auto mayBeReadBack = [](const torch::jit::Use& use) {
    return graph::changesList(*use.user) ||
           (onlyCarries(*use.user) && use.user->output(0)->uses().size() > 1);
  };
  if (mayHaveGradient && node.kind().is_aten() &&
      (value->uses().size() > 1 || std::ranges::any_of(value->uses(), mayBeReadBack)))
    node.i_(observedKey(), 1);
}

std::vector<const Node*> nodesOf(const Block& block) {
  return {block.nodes().begin(), block.nodes().end()};
}

bool usesObservedValue(at::ArrayRef<const Node*> nodes, ObservedValues& values) {
  return std::ranges::any_of(nodes, [&](const Node* node) {
    const auto usesOne = [&](const Block* inner) { return usesObservedValue(nodesOf(*inner), values); };
    const bool uses = values.isUsedBy(*node) || std::ranges::any_of(node->blocks(), usesOne);
    values.add(*node);
    return uses;
  });
}

}  // namespace

void markObserved(torch::jit::Graph& graph) {
  std::unordered_set<const Value*> seen;
  for (Value* output : graph.outputs()) mark(output, seen);
  for (Node* node : graph::allNodes(*graph.block())) {
    // What `grad` and `backward` differentiate is where a gradient starts, and needs no edge.
    const size_t first = node->kind() == c10::aten::grad || node->kind() == c10::aten::backward ? 1 : 0;
    for (Value* input :
         handsOut(*node) && node->blocks().empty() ? node->inputs().slice(first) : at::ArrayRef<Value*>())
      mark(input, seen);
  }
}

void unmarkObserved(Node& node) {
  if (node.hasAttribute(observedKey())) node.removeAttribute(observedKey());
}

bool ObservedValues::holdsOne(at::ArrayRef<const Value*> values) const {
  return std::ranges::any_of(values, [&](const Value* value) { return observed_.contains(value); });
}

bool ObservedValues::isUsedBy(const Node& node) const {
  const auto usesOne = [&](const Block* block) {
    return std::ranges::any_of(nodesOf(*block), [&](const Node* inner) { return isUsedBy(*inner); });
  };
  if (std::ranges::any_of(node.blocks(), usesOne)) return true;
  if (onlyCarries(node) || graph::isTensorQuery(node) || graph::writesSlot(node) || graph::readsSlot(node) ||
      node.kind() == c10::aten::detach)
    return false;
  const auto operands = node.inputs().slice(ops::outOfPlaceKind(node) ? 1 : 0);
  return holdsOne(operands) && std::ranges::any_of(node.outputs(), [](const Value* output) {
           return graph::holdsTensors(output->type());
         });
}

void ObservedValues::add(const Node& node) {
  if (graph::writesSlot(node)) writtenKeys_.insert(graph::keyOf(node).value());
  if (graph::changesList(node) && holdsOne(node.inputs())) observed_.insert(node.input(0));
  const bool carries = onlyCarries(node) || graph::readsSlot(node) || ops::outOfPlaceKind(node);
  if (node.hasAttribute(observedKey()) || (carries && holdsOne(node.inputs())) ||
      (graph::readsSlot(node) && writtenKeys_.contains(graph::keyOf(node).value())) ||
      std::ranges::any_of(node.blocks(), [&](const Block* block) { return holdsOne(block->outputs()); }))
    observed_.insert(node.outputs().begin(), node.outputs().end());
}

bool usesObservedValue(at::ArrayRef<const Node*> run) {
  ObservedValues values;
  return usesObservedValue(run, values);
}

bool usesObservedValue(const torch::jit::Graph& region) {
  return usesObservedValue(nodesOf(*region.block()));
}

}  // namespace torchgraft::passes
