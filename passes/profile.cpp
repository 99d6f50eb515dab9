#include "passes/profile.h"

#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/runtime/profiling_record.h>

#include "csrc/rewrite/edit.h"
#include "passes/side_profile.h"

namespace torchgraft::passes {

void adoptProfiledTypes(std::shared_ptr<torch::jit::Graph> graph) {
  torch::jit::ProfilingRecord::removeProfileCounter(graph->block());
  torch::jit::RemoveProfileNodesAndSpecializeTypes(graph);
  torch::jit::ProfilingRecord::removeProfilingNodes(graph->block());  // Those of branches that did not run.
  const std::vector<torch::jit::Node*> nodes = rewrite::allNodes(*graph->block());
  for (torch::jit::Node* node : nodes) adoptSideProfile(*node);
  // No schema accepts the type of a tensor that was undefined.
  for (torch::jit::Node* node : nodes) {
    for (torch::jit::Value* input : node->inputs()) {
      const auto* type = input->type()->castRaw<c10::TensorType>();
      if (type != nullptr && type->undefined() == true && input->node()->kind() != c10::prim::AutogradZero)
        input->setType(c10::TensorType::get());
    }
  }
}

void eraseTensorTypes(torch::jit::Graph& graph) {
  torch::jit::removeTensorTypeSpecializations(graph.block());
}

}  // namespace torchgraft::passes
