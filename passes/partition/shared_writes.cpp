#include "passes/partition/shared_writes.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/region/writes.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Node;
using torch::jit::Value;

/// Copying so many takes about as long as starting another region.
constexpr size_t kFewElements = 8192;

bool isSmall(const Value* value) {
  const auto* type = value->type()->castRaw<c10::TensorType>();
  return type != nullptr && type->numel().value_or(SIZE_MAX) <= kFewElements;
}

/// Each use of `self.cache` is a value of its own.
std::string nameOf(const Value* value) {
  const Node& node = *value->node();
  return node.kind() == c10::prim::GetAttr ? nameOf(node.input()) + '.' + node.s(c10::attr::name)
                                           : std::to_string(value->unique());
}

/// Whether all that is done with the view is to overwrite it.
bool isOnlyOverwritten(const Value* view) {
  return std::ranges::all_of(view->uses(), [](const torch::jit::Use& use) {
    if (graph::isTensorQuery(*use.user)) return true;
    if (use.offset > 0 || !passesOnMemory(*use.user)) return false;
    return ops::outOfPlaceKind(*use.user) ? ops::definitionOf(*use.user)->ignoresSelf
                                          : std::ranges::all_of(use.user->outputs(), isOnlyOverwritten);
  });
}

}  // namespace

const Value* SharedWrites::rootOf(const Value* value) const {
  while (isInRun_(value) && passesOnMemory(*value->node())) value = value->node()->input(0);
  return value;
}

const char* SharedWrites::add(const Node& write, bool hasComputed) {
  const Value* target = write.input(0);
  const Value* root = rootOf(target);
  if (root->node()->kind() == c10::prim::NumToTensor) return "it writes to a size";
  for (const Value* operand : write.inputs().slice(1)) {
    // A trace writes `x[i] += y` as two operators, of which the second copies a view to itself.
    const bool isItself =
        operand == target || (write.kind() == c10::aten::copy_ && ops::outOfPlaceKind(*operand->node()));
    if (!isItself && nameOf(rootOf(operand)) == nameOf(root)) return "it reads the tensor that it writes to";
  }
  const auto definition = ops::definitionOf(write);
  bool isWhole = definition->isPointwise || definition->ignoresSelf;
  for (const Value* view = target; view != root; view = view->node()->input(0)) {
    isWhole = isWhole && ops::outOfPlaceKind(*view->node());
    if (!std::ranges::all_of(view->node()->inputs(), isAssumable_) && !ops::outOfPlaceKind(*view->node()))
      return "it writes to a place that may change from call to call";
  }
  if (isInRun_(root) || isSmall(root)) return nullptr;
  if (!hasComputed && !isSmall(target))
    return "it writes to a large tensor from outside, before the region has computed anything";
  if (!isWhole) changedInPart_.insert(nameOf(root));
  return nullptr;
}

bool SharedWrites::wouldNeedCopy(const Node& node) const {
  if (changedInPart_.empty() || graph::isTensorQuery(node)) return false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!changedInPart_.contains(nameOf(rootOf(node.input(i))))) continue;
    if (i > 0 || !passesOnMemory(node)) return true;
    if (ops::outOfPlaceKind(node) ? !ops::definitionOf(node)->ignoresSelf
                                  : !std::ranges::all_of(node.outputs(), isOnlyOverwritten))
      return true;
  }
  return false;
}

}  // namespace torchgraft::passes
