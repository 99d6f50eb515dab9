#include "passes/lift.h"

#include "csrc/rewrite/edit.h"
#include "passes/bookkeeping.h"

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

}  // namespace

bool maySetState(const Node* node) {
  constexpr std::array kHarmless{prim::RaiseException, prim::Print, aten::format, aten::warn};
  if (node->kind() == prim::SetAttr || node->kind() == prim::awaitable_wait) return true;
  return node->hasSideEffects() && !readsMode(*node) && std::ranges::count(kHarmless, node->kind()) == 0;
}

Steadiness::Steadiness(torch::jit::Graph& graph) {
  for (const Node* node : rewrite::allNodes(*graph.block())) {
    if (node->kind() == prim::SetAttr) setAttributes_.insert(node->s(c10::attr::name));
  }
}

bool Steadiness::readsFixedAttribute(const Node& node) const {
  return node.kind() == prim::GetAttr && !setAttributes_.contains(node.s(c10::attr::name));
}

bool Steadiness::isSteady(const Value* value) {
  if (!value->type()->isSubtypeOf(*c10::OptionalType::get(c10::NumberType::get()))) return true;
  if (const auto known = steady_.find(value); known != steady_.end()) return known->second;
  const Node& node = *value->node();
  bool result = node.kind() == prim::Constant || readsFixedAttribute(node) || isTensorQuery(node);
  if (node.kind() == prim::If) {
    result = std::ranges::all_of(node.blocks(), [&](const torch::jit::Block* block) {
      return isSteady(block->outputs()[value->offset()]);
    });
  } else if (isArithmetic(node)) {
    result = std::ranges::all_of(node.inputs(), [&](const Value* input) { return isSteady(input); });
  }
  return steady_[value] = result;
}

bool Steadiness::isLiftable(const Node& node) const {
  constexpr std::array kTotal{aten::add, aten::sub, aten::mul, aten::neg, aten::eq,
                              aten::ne,  aten::lt,  aten::le,  aten::gt,  aten::ge};
  const auto isList = [](const Value* input) { return input->type()->kind() == c10::TypeKind::ListType; };
  return node.kind() == prim::GetAttr || readsMode(node) ||
         (std::ranges::count(kTotal, node.kind()) > 0 && isArithmetic(node) &&
          std::ranges::none_of(node.inputs(), isList));
}

void Steadiness::liftOutOfBlocks(Node& node) const {
  std::vector<Node*> inside;
  for (torch::jit::Block* block : node.blocks())
    std::ranges::copy(rewrite::allNodes(*block), std::back_inserter(inside));
  if (std::ranges::any_of(inside, maySetState)) return;
  for (Node* inner : inside) {
    // An object that is not a module may lack the attribute until some branch has set it.
    const bool readsModule = readsFixedAttribute(*inner) && inner->input()->type()->is_module() &&
                             node.isDominatedBy(inner->input()->node());
    if (readsModule || readsMode(*inner)) inner->moveBefore(&node);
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
