#include "passes/profile/hide_gradients.h"

#include "csrc/graph/edit.h"
#include "csrc/graph/node_kinds.h"

namespace torchgraft::passes {

using torch::jit::Node;

void requestHiddenGradients(torch::jit::Graph& graph) {
  graph.prependNode(graph.create(graph::hideGradientsKind(), 0));
}

void hideGradientsAfter(const Node& first) {
  for (Node* node : graph::allNodes(*const_cast<Node&>(first).owningBlock())) {
    if (node->kind() != c10::prim::profile || node->inputs().empty()) continue;
    auto* profile = static_cast<torch::jit::ProfileOp*>(node);  // libtorch exports too little for expect().
    profile->setCallback([record = profile->getCallback()](torch::jit::Stack& stack) {
      const c10::IValue& value = stack.end()[-2];  // The frame's number comes last.
      const c10::AutoGradMode mode(c10::GradMode::is_enabled() &&
                                   !(value.isTensor() && value.toTensor().is_cpu()));
      record(stack);
    });
  }
}

void eraseHidingNodes(torch::jit::Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    if (node->kind() == graph::hideGradientsKind()) node->destroy();
  }
}

}  // namespace torchgraft::passes
