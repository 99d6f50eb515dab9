#include "passes/split_views.h"

#include "passes/bookkeeping.h"
#include "passes/inputs.h"
#include "passes/profile.h"

namespace torchgraft::passes {

using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

namespace {

bool isHandedOut(const Value* value) {
  return std::ranges::any_of(value->uses(), [](const torch::jit::Use& use) {
    return use.user->kind() == c10::prim::Return || isContainerOperation(*use.user);
  });
}

}  // namespace

Finish splitOffViews(Graph& graph, const Specialization& specialization, const SizeTracker& tracker) {
  auto finish = std::make_shared<Graph>();
  std::unordered_map<Value*, Value*> copies;
  for (Value* input : graph.inputs()) copies[input] = finish->addInput()->setType(input->type());

  kernel::Sizes numbers;
  const auto spellOut = [&](const Value* constant, const kernel::Sizes& formula) {
    const auto parts = c10::fmap(formula, [&](const kernel::Size& number) {
      numbers.push_back(number);
      return finish->insertInput(graph.inputs().size() + numbers.size() - 1)->setType(c10::IntType::get());
    });
    if (constant->type()->cast<c10::ListType>())
      return finish->insertNode(finish->createList(c10::IntType::get(), parts))->output();
    return constant->type()->cast<c10::TensorType>()
               ? finish->insertNode(finish->createNumToTensor(parts[0]))->output()
               : parts[0];
  };

  std::vector<Value*> computed;
  const std::function<Value*(Value*)> copyOf = [&](Value* value) {
    if (const auto known = copies.find(value); known != copies.end()) return known->second;
    if (Value* input = inputBehind(value)) return copies.at(input);  // A copy would not be the same object.
    if (const kernel::Sizes* formula = tracker.formulaOf(value))
      return copies[value] = spellOut(value, *formula);
    Node* node = value->node();
    if (!specialization.views.contains(node) && node->kind() != c10::prim::Constant &&
        !isContainerOperation(*node)) {
      computed.push_back(value);
      return copies[value] = finish->addInput();
    }
    Node* copy = finish->insertNode(finish->createClone(node, copyOf));
    for (Value* output : node->outputs()) copies[output] = copy->output(output->offset());
    // These have become constants, but whoever gets one may change it.
    if (specialization.folded.contains(node))
      copies[value] = finish->insert(c10::aten::clone, {copies[value]});
    if (node->kind() == c10::prim::Constant && value->type()->cast<c10::ListType>() && isHandedOut(value)) {
      copies[value] = finish->insert(c10::aten::list, {copies[value]});
    }
    return copies[value];
  };
  for (Value* output : graph.outputs()) finish->registerOutput(copyOf(output));
  eraseTensorTypes(*finish);

  while (!graph.outputs().empty()) graph.eraseOutput(graph.outputs().size() - 1);
  for (Value* value : computed) graph.registerOutput(value);
  return {finish, numbers};
}

}  // namespace torchgraft::passes
