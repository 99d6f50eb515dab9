#include "passes/shield_from_nnc.h"

#include <torch/csrc/jit/codegen/fuser/interface.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/rewrite/edit.h"
#include "passes/guarded.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Node;

const c10::TensorType& typeOf(const Node& node, size_t input) {
  return node.input(input)->type()->expectRef<c10::TensorType>();
}

/// Of a fused value, the fuser would compute them by broadcasting its operands, which suits pointwise
/// operators only.
bool readsSizes(const Node& node) {
  return node.kind() == c10::aten::size && node.inputs().size() == 1;
}

/// The schema of type_as hides that it can return its operand, so the fuser would move it past writes.
bool returnsOperand(const Node& node) {
  return node.kind() == c10::aten::type_as && typeOf(node, 0).scalarType() == typeOf(node, 1).scalarType();
}

bool writesTo(const Node& node, size_t position) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  return schema != nullptr && position < schema->arguments().size() &&
         schema->is_mutable({c10::SchemaArgType::input, position});
}

/// A group would take its own copy of the constant's node, after which the write seems to have no reader.
void hideWrittenConstants(torch::jit::Graph& graph) {
  const rewrite::ConstantFilter isFrozen = rewrite::unwrittenConstants(graph.shared_from_this());
  for (Node* node : rewrite::allNodes(*graph.block())) {
    if (node->kind() != c10::prim::Constant || !node->output()->type()->cast<c10::TensorType>() ||
        isFrozen(node->output()))
      continue;
    for (const auto& [user, position] : torch::jit::use_list(node->output()->uses())) {
      if (writesTo(*user, position)) continue;
      const torch::jit::WithInsertPoint here(user);
      user->replaceInput(position,
                         graph.insert(c10::aten::alias, {node->output()})->setType(node->output()->type()));
    }
  }
}

}  // namespace

void hideRedundantOperators(torch::jit::Graph& graph) {
  if (!torch::jit::canFuseOnCPU()) return;
  for (Node* node : rewrite::allNodes(*graph.block())) {
    if (looksRedundant(*node) &&
        node->output()->type()->expectRef<c10::TensorType>().device() == at::Device(at::kCPU))
      node->output()->setType(c10::TensorType::get());
  }
}

void shieldFromNnc(torch::jit::Graph& graph) {
  if (!torch::jit::canFuseOnCPU()) return;
  hideWrittenConstants(graph);
  for (Node* node : rewrite::allNodes(*graph.block())) {
    if (!(readsSizes(*node) || returnsOperand(*node)) || typeOf(*node, 0).device() != at::Device(at::kCPU))
      continue;
    const torch::jit::WithInsertPoint here(node);
    if (readsSizes(*node)) {
      node->replaceInput(0, graph.insert(c10::aten::detach, {node->input(0)}));
    } else {
      Node* cast = graph.insert(c10::aten::to, {node->input(0), node->input(1)})->node()->copyMetadata(node);
      rewrite::replaceNode(node, cast->output()->copyMetadata(node->output()));
    }
  }
}

}  // namespace torchgraft::passes
