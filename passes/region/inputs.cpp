#include "passes/region/inputs.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/quantized.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/aten_call.h"
#include "csrc/ops/registry.h"
#include "passes/region/writes.h"

namespace torchgraft::passes {

using torch::jit::Node;
using torch::jit::Value;

namespace {

bool comparesTensors(torch::jit::Graph& graph) {
  return std::ranges::any_of(graph::allNodes(*graph.block()),
                             [](const Node* node) { return graph::comparesTensors(*node); });
}

}  // namespace

bool isAssumable(const c10::IValue& input) {
  return input.isNone() || input.isBool() || input.isInt() || input.isDouble() || input.isIntList() ||
         input.isDoubleList() || input.isString() || input.isDevice() || graph::isPackedWeight(input);
}

c10::IValue copyToAssume(const c10::IValue& input) {
  if (!input.isObject()) return input.deepcopy();
  // The original holds the compilation unit, and so would hold the plan that holds it.
  const auto copy = c10::ivalue::Object::create(c10::StrongTypePtr(nullptr, input.toObjectRef().type()), 1);
  copy->setSlot(0, input.toObjectRef().getSlot(0));
  return copy;
}

bool takesRunTimeNumber(const Value& input) {
  return std::ranges::all_of(input.uses(), [](const torch::jit::Use& use) {
    const Node& user = *use.user;
    if (graph::writesSlot(user)) return true;
    return !graph::isBookkeeping(user) && !ops::isAtenCall(user) && ops::takesAnyNumber(user, use.offset) &&
           (ops::isNumberOperand(user, use.offset) || !isWrittenThrough(*user.output()));
  });
}

bool dependsOnIdentity(torch::jit::Graph& graph) {
  return comparesTensors(graph) || !sharedWrites(graph).empty();
}

std::vector<size_t> identifiedInputs(torch::jit::Graph& graph) {
  const std::set<size_t> changed = changedInputs(graph);
  std::vector<size_t> positions(changed.begin(), changed.end());
  if (comparesTensors(graph))
    positions = c10::fmap(graph.inputs(), [](const Value* input) { return input->offset(); });
  return positions;
}

size_t identityOf(at::ArrayRef<c10::IValue> inputs, size_t position, at::ArrayRef<size_t> identified) {
  const c10::IValue& input = inputs[position];
  const bool hasIdentity = input.isTensor() || input.isObject() || input.isGenericDict() || input.isTuple();
  const auto* same =
      std::ranges::find_if(identified, [&](size_t other) { return hasIdentity && input.is(inputs[other]); });
  return same == identified.end() ? position : *same;
}

void bindInputs(torch::jit::Graph& graph, at::ArrayRef<c10::IValue> inputs, symbolic::SizeTracker& tracker) {
  const std::vector<size_t> identified = identifiedInputs(graph);
  for (Node* read : graph::allNodes(*graph.block())) {
    if (read->hasAttribute(graph::earlierKey())) read->addInput(graph.inputs()[read->i(graph::earlierKey())]);
  }
  for (Value* input : graph.inputs()) {
    const c10::IValue& actual = inputs[input->offset()];
    if (const size_t first = identityOf(inputs, input->offset(), identified); first != input->offset())
      input->replaceAllUsesWith(graph.inputs()[first]);
    if (actual.isTensor()) {
      input->setType(graph::typeOf(graph::specOf(actual.toTensor())));
    } else if ((actual.isInt() || actual.isDouble()) && takesRunTimeNumber(*input)) {
      input->setType(actual.type());
    } else if (isAssumable(actual)) {
      Value* constant = graph::replaceWithConstant(input, copyToAssume(actual));
      if (actual.isList() || actual.isString() || actual.isObject())
        constant->node()->i_(c10::attr::index, static_cast<int64_t>(input->offset()));
      if (const symbolic::InputSizes* numbers = tracker.ofInput(input))
        tracker.setFormula(constant, numbers->sizes);
    }
  }
}

Value* inputBehind(Value* value) {
  const Node& node = *value->node();
  return node.kind() == c10::prim::Constant && node.hasAttribute(c10::attr::index)
             ? value->owningGraph()->inputs()[node.i(c10::attr::index)]
             : nullptr;
}

}  // namespace torchgraft::passes
