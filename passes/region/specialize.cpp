#include "passes/region/specialize.h"

#include <torch/csrc/jit/passes/constant_propagation.h>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/known_value.h"
#include "csrc/graph/modes.h"
#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/region/autocast.h"
#include "passes/region/containers.h"
#include "passes/region/rounds.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Value;
namespace prim = c10::prim;

constexpr int kMaxLoopRounds = 4096;
constexpr int kMaxOperators = 8192;  // With those of branches and unrolled loops.

/// A rule can take a list apart only if no one else uses it.
bool takeOwnLists(Node* node) {
  const auto isShared = [](const Value* input) {
    return input->node()->kind() == prim::ListConstruct && input->uses().size() > 1;
  };
  const at::ArrayRef<Value*> inputs = node->inputs();
  const auto list = std::ranges::find_if(inputs, isShared);
  if (list == inputs.end()) return false;
  Node* copy = node->owningGraph()->createClone((*list)->node(), [](Value* element) { return element; });
  node->replaceInput(list - inputs.begin(), copy->insertBefore(node)->output());
  return true;
}

bool recordsGradients() {
  return graph::Modes::assumed().gradients != graph::Gradients::None;
}

/// Where no gradient is wanted, nothing that is computed requires one.
void dropGradients(Node& node) {
  if (recordsGradients()) return;
  for (Value* output : node.outputs())
    output->setType(output->type()->expectRef<c10::TensorType>().withRequiresGrad(false));
}

/// Walks a graph once. A node that is resolved gives way to simpler ones, which are visited next.
class Evaluator {
 public:
  explicit Evaluator(symbolic::SizeTracker& tracker) : tracker_(tracker) {}

  Specialization run(torch::jit::Graph& graph) {
    evaluate(*graph.block());
    result_.slotWrites = slots_.takeWrites(graph);
    return std::move(result_);
  }

 private:
  void evaluate(Block& block) {
    for (Node* done = block.param_node(); done->next() != block.return_node();) {
      if (Node* node = done->next(); visit(node)) done = node;
    }
  }
  /// Returns true if the node stays, with nothing new before it.
  bool visit(Node* node) {
    // What a Rounds node has moved out of its body has been visited.
    if (tracker_.placeholdersOf(*node) != nullptr || node->kind() == roundsKind() ||
        result_.views.contains(node) || countsRounds(*node))
      return true;
    if (graph::writesSlot(*node) || graph::readsSlot(*node) || graph::testsSlot(*node))
      return slots_.visit(node);
    if (node->kind() == prim::Constant) {
      Value* value = node->output();
      if (!value->type()->cast<c10::ListType>() || !graph::holdsTensors(value->type()) || !value->hasUses())
        return true;
      spellOutList(value);
    } else if (node->kind() == prim::If) {
      graph::replaceNode(
          node, graph::copyBlock(*node->blocks()[Operands(*node).constant(0).toBool() ? 0 : 1], {}, node));
    } else if (node->kind() == prim::Loop) {
      if (!keepsRounds(*node, tracker_)) {
        peelRound(node);
      } else {
        require(!recordsGradients(), "a loop has no compiled derivative");
        makeRounds(node, tracker_, result_, [&](Block& body) { evaluate(body); });
      }
    } else if (graph::isTensorQuery(*node)) {
      tracker_.fold(node, {answerQuery(*node)});
    } else if (graph::isArithmetic(*node) || graph::makesNumberOfTensor(*node) || isSizeArithmetic(*node)) {
      fold(node);
    } else if (graph::isContainerOperation(*node)) {
      return !selectInsteadOfUnbind(node) && !resolveContainerOperation(node, tracker_);
    } else if (!takeOwnLists(node) && !castAsAutocastWould(*node)) {
      require(++operators_ <= kMaxOperators, "the region has too many operators");
      if (ops::isAtenCall(*node)) {
        const std::vector<TensorSpec> specs = ops::probeAtenCall(*node);
        for (Value* output : node->outputs()) output->setType(graph::typeOf(specs.at(output->offset())));
        dropGradients(*node);
        return true;
      }
      const Aliasing aliasing = inferTypes(*node).front().aliasing;
      aliasing == Aliasing::View ? void(result_.views.insert(node)) : dropGradients(*node);
      if (recordsGradients() && ops::outOfPlaceKind(*node)) recordWrite(*node);
      const bool stays = aliasing != Aliasing::SameTensor || ops::outOfPlaceKind(*node);
      // Only a lowering reads symbolic numbers as such.
      if (const auto definition = ops::definitionOf(*node); !stays || !definition->lowering)
        definition->guardChecks ? definition->guardChecks(*node, tracker_)
                                : tracker_.guardOperandValues(*node);
      if (stays) return true;
      graph::replaceNode(node, {node->input(0)});
    }
    return false;
  }

  /// Once it holds values that require gradients, a tensor requires them under all its names.
  void recordWrite(Node& write) {
    Value* root = write.input(0);
    for (; result_.views.contains(root->node()) || ops::outOfPlaceKind(*root->node());
         root = root->node()->input(0))
      require(root->node()->kind() != c10::aten::detach,
              "a write goes through `detach` while gradients are recorded");
    require(root->node()->kind() != prim::Param, "an input is written to while gradients are recorded");
    if (!graph::specOf(write.output()).requiresGrad) return;
    // Autograd does not see some of them, and lets the gradient pass.
    require(!ops::isPredicate(write), "a comparison is written to a tensor that requires gradients");
    for (std::vector names{root}; !names.empty();) {
      Value* name = names.back();
      names.pop_back();
      name->setType(name->type()->expectRef<c10::TensorType>().withRequiresGrad(true));
      for (const auto& [user, offset] : name->uses()) {
        const bool isName =
            result_.views.contains(user) || (ops::outOfPlaceKind(*user) && user->isBefore(&write));
        if (offset == 0 && isName && user->kind() != c10::aten::detach)
          std::ranges::copy(user->outputs(), std::back_inserter(names));
      }
    }
  }

  /// The loop comes up again after the round's nodes, with one round less to go.
  void peelRound(Node* loop) {
    const int64_t round = loop->hasAttribute(c10::attr::value) ? loop->i(c10::attr::value) : 0;
    const Operands operands(*loop);
    std::vector<Value*> carried = loop->inputs().slice(2).vec();
    if (!operands.constant(1).toBool() || !tracker_.guardLess(round, tracker_.numbersOf(loop->input(0))[0]))
      return graph::replaceNode(loop, carried);
    require(++rounds_ <= kMaxLoopRounds, "a loop is too long to unroll");
    const torch::jit::WithInsertPoint here(loop);
    carried.insert(carried.begin(), loop->owningGraph()->insertConstant(round));
    const std::vector<Value*> next = graph::copyBlock(*loop->blocks()[0], carried, loop);
    for (size_t i = 0; i < next.size(); ++i) loop->replaceInput(i + 1, next[i]);
    loop->i_(c10::attr::value, round + 1);
  }

  c10::IValue answerQuery(Node& node) const {
    const Operands operands(node);
    const TensorSpec tensor = operands.tensor(0);
    const std::string_view name = node.kind().toUnqualString();
    if (name == "device") return tensor.device;
    if (name == "is_cpu") return tensor.device.is_cpu();
    if (name == "is_quantized") return c10::isQIntType(tensor.dtype);
    if (name == "is_cuda") return tensor.device.is_cuda();
    if (name == "requires_grad") {
      require(!result_.views.contains(node.input()->node()) || !tensor.requiresGrad,
              "requires_grad is read from a view");
      return tensor.requiresGrad;
    }
    torch::jit::Stack stack{graph::metaTensor(tensor)};
    if (node.inputs().size() == 2)
      stack.emplace_back(graph::wrapDim(operands.constant(1).toInt(), tensor.rank()));
    require(name != "len" || tensor.rank() > 0, "a 0-dim tensor has no length");
    const graph::HiddenAtenCalls hidden;
    node.getOperation()(stack);
    return stack.front();
  }

  bool isSizeArithmetic(const Node& node) const {
    const auto isFolded = [&](const Value* input) { return result_.folded.contains(input->node()); };
    const auto isKnown = [](const Value* input) {
      const auto constant = torch::jit::toIValue(input);
      return constant && (!constant->isTensor() || constant->toTensor().dim() == 0);
    };
    return graph::makesTensorOfNumber(node) ||
           (std::ranges::any_of(node.inputs(), isFolded) && std::ranges::all_of(node.inputs(), isKnown) &&
            ops::hasShapeFunction(node) &&
            (!ops::mayReturnAlias(node) || ops::predictTypes(node).front().aliasing == Aliasing::Fresh));
  }

  void fold(Node* node) {
    // Only a constant without dimensions is watched for its value.
    require(!graph::makesNumberOfTensor(*node) || Operands(*node).tensor(0).rank() == 0,
            "a number is read from a tensor");
    const graph::HiddenAtenCalls hidden;
    const auto results = torch::jit::runNodeIfInputsAreConstant(node);
    if (!results || results->empty())
      throw Unsupported(c10::str(node->kind().toQualString(), " fails on sizes"));
    if (results->front().isTensor() && !graph::makesTensorOfNumber(*node))
      graph::requireAssumedDefault(*node, results->front().toTensor().scalar_type());
    const Value* result = tracker_.fold(node, *results);
    if (result->type()->cast<c10::TensorType>()) result_.folded.insert(result->node());
  }

  symbolic::SizeTracker& tracker_;
  Specialization result_;
  Slots slots_;
  int rounds_ = 0;
  int operators_ = 0;
};

}  // namespace

Specialization evaluatePartially(torch::jit::Graph& graph, symbolic::SizeTracker& tracker) {
  return Evaluator(tracker).run(graph);
}

void foldSizes(at::ArrayRef<Node*> nodes, symbolic::SizeTracker& tracker) {
  for (Node* node : nodes) {
    if (node->kind() == prim::Constant || node->outputs().size() != 1 ||
        tracker.placeholdersOf(*node) != nullptr)
      continue;
    if (const auto value = graph::knownValue(node->output())) tracker.fold(node, {*value});
  }
}

}  // namespace torchgraft::passes
