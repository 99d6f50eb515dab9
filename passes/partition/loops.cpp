#include "passes/partition/loops.h"

#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/registry.h"
#include "passes/region/rounds.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Node;
using torch::jit::Use;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

/// PyTorch unrolls a short loop of so many rounds whole, and then it needs none.
constexpr int64_t kUnrolledRounds = 64;

bool isTrue(const Value* value) {
  return torch::jit::constant_as<bool>(value) == true;
}

bool isOnlyIndex(const Value* counter) {
  return std::ranges::all_of(counter->uses(), [&](const Use& use) {
    const Node& user = *use.user;
    if (countsRounds(user)) return isOnlyIndex(user.output());
    if (user.kind() == aten::__getitem__) return user.input(0)->node()->kind() == aten::unbind;
    return !graph::isBookkeeping(user) && ops::takesAnyNumber(user, use.offset) &&
           (user.kind() == aten::select || counter->node()->kind() == prim::Param);
  });
}

bool isOnlyStacked(const Value* list, const Node& loop) {
  return std::ranges::all_of(list->uses(), [&](const Use& use) {
    if (use.user == &loop) return isOnlyStacked(loop.output(use.offset - 2), loop);
    return use.user->kind() == aten::stack || use.user->kind() == aten::cat ||
           (use.user->kind() == aten::append && use.user->owningBlock() == loop.blocks()[0]);
  });
}

bool mayCarry(const Value* value, const Node& loop) {
  const auto isTensor = [](const c10::TypePtr& type) { return type->kind() == c10::TypeKind::TensorType; };
  if (value->type()->kind() == c10::TypeKind::TupleType)
    return std::ranges::all_of(value->type()->containedTypes(), isTensor);
  return graph::isTensor(value) ||
         (value->node()->kind() == prim::ListConstruct && isOnlyStacked(value, loop));
}

/// Null unless the number follows from constants and from the lengths of a module's lists. Otherwise whether
/// it has to do with one of those.
std::optional<bool> countsListed(const Value* number) {
  const Node& node = *number->node();
  if (node.kind() == prim::Constant) return false;
  if (!graph::isArithmetic(node)) return std::nullopt;
  if (node.kind() == aten::len)
    return node.input()->node()->kind() == prim::GetAttr ? std::optional(true) : std::nullopt;
  bool counts = false;
  for (const Value* input : node.inputs()) {
    const std::optional<bool> own = countsListed(input);
    if (!own) return std::nullopt;
    counts = counts || *own;
  }
  return counts;
}

void unpackCarriedTuple(Node& loop, size_t position) {
  torch::jit::Graph& graph = *loop.owningGraph();
  torch::jit::Block& body = *loop.blocks()[0];
  const auto type = loop.output(position)->type()->expect<c10::TupleType>();
  for (Value* element : graph.createTupleUnpack(loop.input(position + 2))->insertBefore(&loop)->outputs())
    loop.addInput(element);
  for (Value* element : body.appendNode(graph.createTupleUnpack(body.outputs()[position + 1]))->outputs())
    body.registerOutput(element);
  const auto repack = [&](Value* tuple, const std::function<Value*()>& add) {
    const auto elements =
        c10::fmap(type->elements(), [&](const auto&) { return add()->setType(c10::TensorType::get()); });
    tuple->replaceAllUsesWith(
        graph.createTuple(elements, type->name() ? type : nullptr)->insertAfter(tuple->node())->output());
  };
  repack(body.inputs()[position + 1], [&] { return body.addInput(); });
  repack(loop.output(position), [&] { return loop.addOutput(); });
  loop.removeInput(position + 2);
  body.eraseOutput(position + 1);
  body.eraseInput(position + 1);
  loop.eraseOutput(position);
}

}  // namespace

bool mayBecomeRounds(Node& node) {
  if (node.kind() != prim::Loop) return false;
  torch::jit::Block& body = *node.blocks()[0];
  bool computes = false;
  for (const Node* inner : graph::allNodes(body)) {
    if (inner->kind() == aten::append && !graph::isInside(inner->input(0), body) &&
        !mayCarry(inner->input(0), node))
      return false;
    if (inner->kind() == prim::Loop) return false;
    if (inner->kind().is_prim() || graph::isBookkeeping(*inner) ||
        std::ranges::none_of(inner->outputs(), graph::isTensor))
      continue;
    if (!ops::hasShapeFunction(*inner)) return false;
    computes = true;
  }
  return computes && isTrue(node.input(1)) && isTrue(body.outputs()[0]) && isOnlyIndex(body.inputs()[0]) &&
         std::ranges::all_of(node.inputs().slice(2),
                             [&](const Value* first) { return mayCarry(first, node); });
}

bool followsStructure(const Node& loop) {
  return countsListed(loop.input(0)) == true && isTrue(loop.input(1)) &&
         isTrue(loop.blocks()[0]->outputs()[0]);
}

void keepLoopsRolled(torch::jit::Graph& graph) {
  Value* opaque =
      graph.prependNode(graph.create(graph::opaqueTrueKind()))->output()->setType(c10::BoolType::get());
  for (Node* node : graph::allNodes(*graph.block())) {
    if (mayBecomeRounds(*node) &&
        torch::jit::constant_as<int64_t>(node->input(0)).value_or(INT64_MAX) > kUnrolledRounds)
      node->replaceInput(1, opaque);
  }
}

void releaseLoops(torch::jit::Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    if (node->kind() != graph::opaqueTrueKind()) continue;
    if (node->hasUses()) graph::replaceWithConstant(node->output(), true);
    node->destroy();
  }
}

void unpackCarriedTuples(torch::jit::Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    for (size_t i = mayBecomeRounds(*node) ? node->outputs().size() : 0; i-- > 0;) {
      if (node->output(i)->type()->kind() == c10::TypeKind::TupleType) unpackCarriedTuple(*node, i);
    }
  }
}

}  // namespace torchgraft::passes
