#include "passes/region/writes.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/registry.h"
#include "passes/region/ownership.h"

namespace torchgraft::passes {

using torch::jit::Node;
using torch::jit::Value;

namespace {

/// Adds all the values whose memory `value` may share, back to the graph's inputs.
void collectSources(const Value* value, std::unordered_set<const Value*>& sources) {
  if (!graph::holdsTensors(value->type()) || !sources.insert(value).second) return;
  const Node& node = *value->node();
  for (const torch::jit::Use& use : value->uses()) {
    if (use.offset == 0 && (graph::changesList(*use.user) || graph::writesSlot(*use.user)))
      collectSources(use.user->inputs().back(), sources);
  }
  if (passesOnMemory(node)) return collectSources(node.input(0), sources);
  if (!ops::mayReturnAlias(node)) return;
  const Node* owner = node.kind() == c10::prim::Param ? node.owningBlock()->owningNode() : &node;
  if (owner == nullptr) return;
  for (const Value* input : owner->inputs()) collectSources(input, sources);
  for (const torch::jit::Block* block : owner->blocks()) {
    for (const Value* output : block->outputs()) collectSources(output, sources);
  }
  if (node.hasAttribute(graph::earlierKey()))
    collectSources(node.owningGraph()->inputs()[node.i(graph::earlierKey())], sources);
}

}  // namespace

bool passesOnMemory(const Node& node) {
  return !node.inputs().empty() && graph::isTensor(node.input(0)) && node.blocks().empty() &&
         !node.outputs().empty() && graph::isTensor(node.output(0)) && !graph::isBookkeeping(node) &&
         ops::mayReturnAlias(node);
}

bool isWrittenThrough(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const torch::jit::Use& use) {
    const auto isWritten = [](const Value* output) { return isWrittenThrough(*output); };
    return use.offset == 0 && passesOnMemory(*use.user) &&
           (ops::outOfPlaceKind(*use.user) || std::ranges::any_of(use.user->outputs(), isWritten));
  });
}

std::vector<const Node*> sharedWrites(torch::jit::Graph& graph) {
  std::vector<const Node*> writes;
  Ownership ownership;
  for (const Node* node : graph::allNodes(*graph.block())) {
    if (passesOnMemory(*node) && ops::outOfPlaceKind(*node) && !ownership.mayWrite(*node))
      writes.push_back(node);
    ownership.add(*node);
    for (const torch::jit::Block* block : node->blocks()) {
      for (const Value* value : node->inputs()) ownership.share(value);
      for (const Value* value : block->outputs()) ownership.share(value);
    }
  }
  return writes;
}

std::set<size_t> changedInputs(torch::jit::Graph& graph) {
  std::unordered_set<const Value*> changed;
  for (const Node* write : sharedWrites(graph)) collectSources(write->input(0), changed);
  // A tensor that was stored may be read back, under any name for its container.
  const bool isAnyWritten = !changed.empty();
  for (const Node* node : graph::allNodes(*graph.block())) {
    if (!graph::writesSlot(*node)) continue;
    if (isAnyWritten) collectSources(node->inputs().back(), changed);
    changed.insert(node->input(0));
  }
  std::set<size_t> positions;
  for (const Value* input : graph.inputs()) {
    if (changed.contains(input)) positions.insert(input->offset());
  }
  return positions;
}

}  // namespace torchgraft::passes
