#include "passes/region/ownership.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/slots.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"

namespace torchgraft::passes {

using torch::jit::Value;

void Ownership::add(const torch::jit::Node& node) {
  if (node.inputs().empty() || graph::isTensorQuery(node)) return;
  if (graph::isBookkeeping(node) || graph::writesSlot(node)) {
    for (const Value* input : node.inputs()) share(input);
  } else if (!ops::mayReturnAlias(node)) {
    for (const Value* output : node.outputs()) owners_[output] = output;
  } else if ((ops::outOfPlaceKind(node) || ops::definitionOf(node)->returnsOperand) &&
             owners_.contains(node.input(0))) {
    owners_[node.output()] = owners_.at(node.input(0));
  } else {
    share(node.input(0));
  }
}

void Ownership::share(const Value* value) {
  if (const auto owner = owners_.find(value); owner != owners_.end()) shared_.insert(owner->second);
}

bool Ownership::mayWrite(const torch::jit::Node& node) const {
  const auto owner = owners_.find(node.input(0));
  if (owner == owners_.end() || shared_.contains(owner->second)) return false;
  const auto isTarget = [&](const Value* operand) {
    return owners_.contains(operand) && owners_.at(operand) == owner->second;
  };
  return ops::definitionOf(node)->isPointwise || std::ranges::none_of(node.inputs().slice(1), isTarget);
}

}  // namespace torchgraft::passes
