#include "passes/partition/hoist.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"
#include "passes/partition/pinning.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

bool readsMode(const Node& node) {
  const std::string_view name = node.kind().toQualString();
  return node.inputs().empty() && (name == "aten::is_grad_enabled" || name == "aten::is_autocast_enabled" ||
                                   name == "aten::is_autocast_cpu_enabled");
}

/// Tuples do not change, and these cannot throw.
bool readsTuple(const Node& node) {
  return node.kind() == prim::TupleUnpack ||
         (node.kind() == prim::TupleIndex && node.input(1)->node()->kind() == prim::Constant);
}

}  // namespace

bool maySetState(const Node* node) {
  constexpr std::array kHarmless{prim::RaiseException, prim::Print, aten::format, aten::warn};
  if (node->kind() == prim::SetAttr || node->kind() == prim::awaitable_wait) return true;
  return node->hasSideEffects() && !readsMode(*node) && std::ranges::count(kHarmless, node->kind()) == 0;
}

StableValues::StableValues(torch::jit::Graph& graph, Assume assume, bool takesPositions)
    : assume_(assume), takesPositions_(takesPositions) {
  for (const Value* input : graph.inputs()) known_[input] = assume == Assume::InputsToo;
  for (const Node* node : graph::allNodes(*graph.block())) {
    if (node->kind() == prim::SetAttr) setAttributes_.insert(node->s(c10::attr::name));
  }
}

bool StableValues::mayAssume(const Value* value) const {
  return assume_ != Assume::OnlyIntegers || value->node()->kind() == prim::Constant || !holdsFloats(value);
}

bool StableValues::readsFixedAttribute(const Node& node) const {
  if (readsTuple(node)) return readsFixedAttribute(*node.input(0)->node());
  return node.kind() == prim::GetAttr && !setAttributes_.contains(node.s(c10::attr::name));
}

bool StableValues::isStable(const Value* value) {
  if (!graph::isTensor(value) && !mayAssume(value)) return false;
  if (!value->type()->isSubtypeOf(*c10::OptionalType::get(c10::NumberType::get()))) return true;
  if (const auto known = known_.find(value); known != known_.end()) return known->second;
  const Node& node = *value->node();
  bool result = node.kind() == prim::Constant || readsFixedAttribute(node) || graph::isTensorQuery(node) ||
                graph::testsSlot(node);
  if (node.kind() == prim::If) {
    result = std::ranges::all_of(node.blocks(), [&](const torch::jit::Block* block) {
      return isStable(block->outputs()[value->offset()]);
    });
  } else if (graph::isArithmetic(node)) {
    result = std::ranges::all_of(node.inputs(), [&](const Value* input) { return isStable(input); });
  }
  return known_[value] = result;
}

bool StableValues::isPosition(const Value* value) {
  if (isStable(value)) return true;
  if (!takesPositions_ || value->type()->kind() != c10::TypeKind::IntType) return false;
  const Node& node = *value->node();
  return &node == node.owningGraph()->param_node() || node.kind() == prim::GetAttr ||
         (graph::isArithmetic(node) &&
          std::ranges::all_of(node.inputs(), [&](const Value* input) { return isPosition(input); }));
}

bool StableValues::isHoistable(const Node& node) const {
  constexpr std::array kTotal{aten::add, aten::sub, aten::mul, aten::neg, aten::eq,
                              aten::ne,  aten::lt,  aten::le,  aten::gt,  aten::ge};
  const auto isList = [](const Value* input) { return input->type()->kind() == c10::TypeKind::ListType; };
  return node.kind() == prim::GetAttr || graph::testsSlot(node) || readsTuple(node) || readsMode(node) ||
         (std::ranges::count(kTotal, node.kind()) > 0 && graph::isArithmetic(node) &&
          std::ranges::none_of(node.inputs(), isList));
}

void StableValues::hoistOutOfBlocks(Node& node) const {
  std::vector<Node*> inside;
  for (torch::jit::Block* block : node.blocks())
    std::ranges::copy(graph::allNodes(*block), std::back_inserter(inside));
  if (std::ranges::any_of(inside, maySetState)) return;
  for (Node* inner : inside) {
    // An object that is not a module may lack the attribute until some branch has set it.
    const bool readsModule = readsFixedAttribute(*inner) &&
                             (readsTuple(*inner) || inner->input()->type()->is_module()) &&
                             node.isDominatedBy(inner->input(0)->node());
    if (readsModule || readsMode(*inner)) moveAbove(*inner, node);
  }
}

void moveAbove(Node& node, Node& place) {
  for (Value* input : node.inputs()) {
    if (input->node()->kind() == prim::Constant && input->node()->isAfter(&place))
      input->node()->moveBefore(&place);
  }
  node.moveBefore(&place);
}

}  // namespace torchgraft::passes
