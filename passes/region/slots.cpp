#include "passes/region/slots.h"

#include <ranges>

#include "csrc/graph/edit.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"

namespace torchgraft::passes {

using graph::require;
using torch::jit::Node;
using torch::jit::Value;

Value* Slots::contentsOf(const Node& read) const {
  Node* source = const_cast<Value*>(read.input(0))->node();
  const std::optional<std::string> key = graph::keyOf(read);
  for (Node* write : writes_ | std::views::reverse) {
    if (write->input(0) == read.input(0) && graph::keyOf(*write) == key) return write->inputs().back();
  }
  for (size_t i = graph::buildsDict(*source) ? source->inputs().size() : 0; i > 0; i -= 2) {
    if (torch::jit::constant_as<std::string>(source->input(i - 2)) == key) return source->input(i - 1);
  }
  return nullptr;
}

bool Slots::visit(Node* node) {
  const bool isBuiltHere = graph::buildsDict(*node->input(0)->node());
  require(node->owningBlock()->owningNode() == nullptr &&
              (isBuiltHere || node->input(0)->node()->kind() == c10::prim::Param),
          "a loop uses an attribute or a dict, or it is not known whose");
  if (graph::writesSlot(*node)) {
    writes_.push_back(node);
    return true;
  }
  Value* contents = contentsOf(*node);
  if (graph::testsSlot(*node)) {
    require(isBuiltHere || contents != nullptr, "it is not known whether a dict has a key");
    const torch::jit::WithInsertPoint here(node);
    contents = node->owningGraph()->insertConstant(contents != nullptr);
  } else if (contents == nullptr) {
    contents = node->inputs().back();
    require(node->hasAttribute(graph::earlierKey()) &&
                (node->kind() == c10::prim::GetAttr || graph::isTensor(contents)),
            "a key is missing");
  }
  graph::replaceNode(node, {contents});
  return false;
}

std::vector<SlotWrite> Slots::takeWrites(torch::jit::Graph& graph) {
  const auto isSeen = [](const Value* container) {
    const auto letsOut = [](const torch::jit::Use& use) {
      return use.offset > 0 || !graph::writesSlot(*use.user);
    };
    return container->node()->kind() == c10::prim::Param || std::ranges::any_of(container->uses(), letsOut);
  };
  std::vector<SlotWrite> seen;
  for (Node* write : writes_) {
    if (!isSeen(write->input(0))) continue;
    seen.push_back({write->kind(), graph::keyOf(*write).value()});
    graph.registerOutput(write->input(0));
    graph.registerOutput(write->inputs().back());
  }
  for (Node* write : std::exchange(writes_, {})) write->destroy();
  return seen;
}

void replaySlotWrites(torch::jit::Graph& graph, const std::vector<SlotWrite>& writes) {
  const size_t first = graph.outputs().size() - 2 * writes.size();
  for (const auto& [kind, key] : writes) {
    Value* container = graph.outputs()[first];
    Value* value = graph.outputs()[first + 1];
    graph.insertNode(kind == c10::prim::SetAttr
                         ? graph.createSetAttr(container, key, value)
                         : graph.create(kind, {container, graph.insertConstant(key), value}, 0));
    graph.eraseOutput(first);
    graph.eraseOutput(first);
  }
}

}  // namespace torchgraft::passes
