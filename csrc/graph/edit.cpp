#include "csrc/graph/edit.h"

#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/constant_propagation.h>

namespace torchgraft::graph {

using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

namespace {

void collectTensors(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isList() || value.isTuple()) {
    for (const c10::IValue& part : value.isList() ? value.toListRef() : value.toTupleRef().elements())
      collectTensors(part, tensors);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) collectTensors(entry.value(), tensors);
  } else if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() && tensor.has_storage() &&
        !tensor.unsafeGetTensorImpl()->is_wrapped_number())
      tensors.push_back(tensor);
  }
}

}  // namespace

std::vector<Node*> allNodes(torch::jit::Block& block) {
  std::vector<Node*> nodes;
  for (Node* node : block.nodes()) {
    nodes.push_back(node);
    for (torch::jit::Block* inner : node->blocks())
      std::ranges::copy(allNodes(*inner), std::back_inserter(nodes));
  }
  return nodes;
}

Value* replaceWithConstant(Value* value, const c10::IValue& constant) {
  const torch::jit::WithInsertPoint after(value->node()->kind() == c10::prim::Param
                                              ? value->node()->owningBlock()->nodes().front()
                                              : value->node()->next());
  Value* replacement = value->owningGraph()->insertConstant(constant);
  value->replaceAllUsesWith(replacement);
  return replacement;
}

Value* foldConstants(Node* node) {
  const auto results = torch::jit::runNodeIfInputsAreConstant(node);
  if (!results || results->empty()) return nullptr;
  Value* first = nullptr;
  for (size_t i = results->size(); i-- > 0;) first = replaceWithConstant(node->output(i), (*results)[i]);
  node->destroy();
  return first;
}

void replaceNode(Node* node, at::ArrayRef<Value*> values) {
  for (size_t i = 0; i < values.size(); ++i) node->output(i)->replaceAllUsesWith(values[i]);
  node->destroy();
}

void inlineGraph(Node* node, Graph& graph) {
  std::vector<Value*> results;
  {
    const torch::jit::WithInsertPoint here(node);
    results = torch::jit::insertGraph(*node->owningGraph(), graph, node->inputs());
  }
  replaceNode(node, results);
}

std::vector<Value*> copyBlock(torch::jit::Block& block, at::ArrayRef<Value*> inputs, Node* place) {
  std::unordered_map<Value*, Value*> copies;
  for (Value* input : block.inputs()) copies[input] = inputs[input->offset()];
  const auto copyOf = [&](Value* value) { return copies.contains(value) ? copies[value] : value; };
  for (Node* node : block.nodes()) {
    Node* copy = block.owningGraph()->createClone(node, copyOf)->insertBefore(place);
    for (Value* output : node->outputs()) copies[output] = copy->output(output->offset());
  }
  return c10::fmap(block.outputs(), copyOf);
}

bool isInside(const Value* value, const torch::jit::Block& block) {
  const Node* node = value->node();
  while (node != nullptr && node->owningBlock() != &block) node = node->owningBlock()->owningNode();
  return node != nullptr;
}

void fillBlock(torch::jit::Block& block, Graph& contents, at::ArrayRef<Value*> inputs) {
  const torch::jit::WithInsertPoint inside(&block);
  for (Value* output : torch::jit::insertGraph(*block.owningGraph(), contents, inputs))
    block.registerOutput(output);
}

void replaceContents(Graph& graph, Graph& contents) {
  while (!graph.outputs().empty()) graph.eraseOutput(graph.outputs().size() - 1);
  while (graph.return_node()->prev() != graph.param_node()) graph.return_node()->prev()->destroy();
  const torch::jit::WithInsertPoint atEnd(graph.block());
  for (Value* output : torch::jit::insertGraph(graph, contents, graph.inputs())) graph.registerOutput(output);
}

ConstantFilter unwrittenConstants(const std::shared_ptr<Graph>& graph) {
  const torch::jit::AliasDb aliases(graph);
  std::unordered_set<size_t> written;
  c10::IValue::HashAliasedIValues memories;  // AliasDb does not know that two constants can share one.
  for (const Node* node : allNodes(*graph->block())) {
    if (node->kind() != c10::prim::Constant || !aliases.hasWriters(node->output())) continue;
    written.insert(node->output()->unique());
    memories.insert(torch::jit::toIValue(node->output()).value_or(c10::IValue()));
  }
  return [written = std::move(written), memories = std::move(memories)](const Value* constant) {
    return !written.contains(constant->unique()) &&
           !memories.contains(torch::jit::toIValue(constant).value_or(c10::IValue()));
  };
}

std::vector<at::Tensor> tensorsIn(const Node& constant) {
  std::vector<at::Tensor> tensors;
  if (constant.kind() == c10::prim::Constant)
    collectTensors(torch::jit::toIValue(constant.output()).value_or(c10::IValue()), tensors);
  return tensors;
}

std::vector<at::Tensor> constantOperands(at::ArrayRef<Node*> nodes) {
  std::vector<at::Tensor> tensors;
  for (Node* node : nodes) {
    for (Value* input : node->inputs()) {
      std::ranges::copy(input->node()->kind() == c10::prim::ListConstruct ? constantOperands(input->node())
                                                                          : tensorsIn(*input->node()),
                        std::back_inserter(tensors));
    }
  }
  return tensors;
}

Excerpt copyNodes(at::ArrayRef<Node*> nodes, const ConstantFilter& holdsConstant) {
  Excerpt excerpt{std::make_shared<Graph>(), {}, {}};
  Graph& graph = *excerpt.graph;
  std::unordered_map<Value*, Value*> copies;
  const auto copyOf = [&](Value* value) {
    Value*& copy = copies[value];
    if (copy != nullptr) return copy;
    if (value->node()->kind() == c10::prim::Constant && holdsConstant(value)) {
      return copy = graph.insertNode(graph.createClone(value->node(), nullptr))->output();
    }
    excerpt.inputs.push_back(value);
    return copy = graph.addInput()->copyMetadata(value);
  };
  const std::unordered_set<const Node*> members(nodes.begin(), nodes.end());
  const auto isInside = [&](const torch::jit::Use& use) {
    const Node* user = use.user;
    while (user != nullptr && !members.contains(user)) user = user->owningBlock()->owningNode();
    return user != nullptr;
  };
  for (Node* node : nodes) {
    Node* copy = graph.insertNode(graph.createClone(node, copyOf));
    for (Value* output : node->outputs()) {
      copies[output] = copy->output(output->offset());
      if (std::ranges::all_of(output->uses(), isInside)) continue;
      excerpt.outputs.push_back(output);
      graph.registerOutput(copies[output]);
    }
  }
  return excerpt;
}

void replaceExcerpt(at::ArrayRef<Node*> nodes, const Excerpt& excerpt, at::ArrayRef<Value*> values) {
  for (size_t i = 0; i < values.size(); ++i) excerpt.outputs[i]->replaceAllUsesWith(values[i]);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) (*node)->destroy();
}

}  // namespace torchgraft::graph
