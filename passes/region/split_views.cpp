#include "passes/region/split_views.h"

#include "csrc/graph/bookkeeping.h"
#include "passes/profile/profile.h"
#include "passes/region/inputs.h"

namespace torchgraft::passes {

using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

namespace {

bool isHandedOut(const Value* value) {
  return std::ranges::any_of(value->uses(), [](const torch::jit::Use& use) {
    return use.user->kind() == c10::prim::Return || graph::isContainerOperation(*use.user);
  });
}

/// As in `transpose0(result1)`. `firstResult` is the position of that among the graph's inputs.
std::string aliasingOf(const Value* value, size_t firstResult) {
  if (!graph::holdsTensors(value->type())) return "";
  const Node& node = *value->node();
  if (node.kind() == c10::prim::Param && value->offset() >= firstResult)
    return "result" + std::to_string(value->offset() - firstResult);
  std::string text = node.kind().toUnqualString() + std::to_string(value->offset()) + '(';
  // A view's other tensors lend only their sizes.
  const size_t count =
      graph::isContainerOperation(node) ? node.inputs().size() : std::min<size_t>(node.inputs().size(), 1);
  for (const Value* operand : node.inputs().slice(0, count)) text += aliasingOf(operand, firstResult);
  return text + ')';
}

}  // namespace

OutputGraph splitOffViews(Graph& graph, const Specialization& specialization,
                          const symbolic::SizeTracker& tracker) {
  auto outputs = std::make_shared<Graph>();
  std::unordered_map<Value*, Value*> copies;
  for (Value* input : graph.inputs()) copies[input] = outputs->addInput()->setType(input->type());

  tensor::Sizes numbers;
  const auto spellOut = [&](const Value* constant, const tensor::Sizes& formula) {
    const auto parts = c10::fmap(formula, [&](const tensor::Size& number) {
      numbers.push_back(number);
      return outputs->insertInput(graph.inputs().size() + numbers.size() - 1)->setType(c10::IntType::get());
    });
    if (constant->type()->cast<c10::ListType>())
      return outputs->insertNode(outputs->createList(c10::IntType::get(), parts))->output();
    return constant->type()->cast<c10::TensorType>()
               ? outputs->insertNode(outputs->createNumToTensor(parts[0]))->output()
               : parts[0];
  };

  std::vector<Value*> computed;
  const std::function<Value*(Value*)> copyOf = [&](Value* value) {
    if (const auto known = copies.find(value); known != copies.end()) return known->second;
    if (Value* input = inputBehind(value)) return copies.at(input);  // A copy would not be the same object.
    if (const tensor::Sizes* formula = tracker.formulaOf(value))
      return copies[value] = spellOut(value, *formula);
    Node* node = value->node();
    if (!specialization.views.contains(node) && node->kind() != c10::prim::Constant &&
        !graph::isContainerOperation(*node)) {
      computed.push_back(value);
      return copies[value] = outputs->addInput();
    }
    Node* copy = outputs->insertNode(outputs->createClone(node, copyOf));
    for (Value* output : node->outputs()) copies[output] = copy->output(output->offset());
    // These have become constants, but whoever gets one may change it.
    if (specialization.folded.contains(node))
      copies[value] = outputs->insert(c10::aten::clone, {copies[value]});
    if (node->kind() == c10::prim::Constant && value->type()->cast<c10::ListType>() && isHandedOut(value)) {
      copies[value] = outputs->insert(c10::aten::list, {copies[value]});
    }
    return copies[value];
  };
  for (Value* output : graph.outputs()) outputs->registerOutput(copyOf(output));
  eraseTensorTypes(*outputs);

  while (!graph.outputs().empty()) graph.eraseOutput(graph.outputs().size() - 1);
  for (Value* value : computed) graph.registerOutput(value);
  std::string aliasing;
  for (const Value* output : outputs->outputs())
    aliasing += aliasingOf(output, outputs->inputs().size() - computed.size());
  replaySlotWrites(*outputs, specialization.slotWrites);
  return {outputs, numbers, aliasing};
}

}  // namespace torchgraft::passes
