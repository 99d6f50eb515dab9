#include "passes/runs.h"

#include <torch/csrc/jit/ir/constants.h>

#include "csrc/rewrite/edit.h"
#include "csrc/shape/registry.h"
#include "passes/instrument.h"
#include "passes/lift.h"
#include "passes/ownership.h"

namespace torchgraft::passes {
namespace {

using shape::isTensor;
using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

constexpr size_t kMaxRunLength = 2048;
constexpr std::string_view kVaries = "it depends on a value that may change from call to call";

bool computesTensor(const Node* node) {
  return node->kind() != prim::Constant && node->blocks().empty() && !isBookkeeping(*node) &&
         std::ranges::any_of(node->outputs(), isTensor);
}

/// False of an error path, and of a branch in which the profiling run saw no tensor. If one of those is
/// taken after all and cannot be compiled, the region runs its original nodes.
bool isExpectedToRun(Block& branch) {
  const auto complains = [](const Node* node) {
    return node->kind() == prim::RaiseException || node->kind() == aten::warn;
  };
  if (std::any_of(branch.nodes().begin(), branch.nodes().end(), complains)) return false;
  const auto wasSeen = [](const Value* value) {
    return isTensor(value) && value->type()->expectRef<c10::TensorType>().scalarType();
  };
  const auto computing =
      c10::filter(rewrite::allNodes(branch), [](Node* const& node) { return computesTensor(node); });
  return computing.empty() || std::ranges::any_of(computing, [&](const Node* node) {
           return std::ranges::any_of(node->outputs(), wasSeen);
         });
}

class RunBuilder {
 public:
  RunBuilder(const NodeFilter& accepts, Steadiness& steadiness)
      : accepts_(&accepts), steadiness_(&steadiness) {}

  /// False if the node must end the run.
  bool add(Node& node) {
    if (node.kind() == prim::Constant) return true;
    if (steadiness_->isLiftable(node) &&
        std::ranges::none_of(node.inputs(), [&](const Value* input) { return defines(input); })) {
      if (!nodes_.empty()) moveAbove(node, *nodes_.front());
      return true;
    }
    if (!take(node)) return false;
    nodes_.push_back(&node);
    return true;
  }

  const Run& nodes() const { return nodes_; }

 private:
  bool defines(const Value* value) const { return members_.contains(value->node()); }

  bool take(Node& node) {
    if (node.kind() != prim::Constant && !takeSizeArithmetic(node)) {
      if (!(*accepts_)(node) || !hasFitOperands(node) || !takeBlocks(node)) return false;
      ownership_.add(node);
    }
    members_.insert(&node);
    return true;
  }

  /// Arithmetic on 0-dim tensors that were made of sizes.
  bool takeSizeArithmetic(Node& node) {
    const auto isNumber = [&](const Value* input) { return numbers_.contains(input); };
    const auto isKnown = [&](const Value* input) {
      const auto constant = torch::jit::toIValue(input);
      return constant ? !constant->isTensor() || constant->toTensor().dim() == 0 : isNumber(input);
    };
    const bool isStart = makesTensorOfNumber(node) && isFixed(node.input());
    const bool isStep =
        std::ranges::any_of(node.inputs(), isNumber) && std::ranges::all_of(node.inputs(), isKnown) &&
        (makesNumberOfTensor(node) || (shape::hasShapeFunction(node) && !shape::outOfPlaceKind(node)));
    if ((isStart || isStep) && node.outputs().size() == 1) numbers_.insert(node.output());
    return isStart || isStep;
  }

  bool isFixed(const Value* value) const { return defines(value) || steadiness_->isSteady(value); }

  bool hasFitOperands(Node& node) const {
    if (makesTensorOfNumber(node)) return false;
    if (makesNumberOfTensor(node)) return leaveOut(node, "it reads a number from a tensor");
    if (shape::outOfPlaceKind(node) && !ownership_.isExclusive(node.input(0)))
      return leaveOut(node, "it writes to a tensor that has views, or that was made outside the region");
    const bool isList = node.kind() == prim::ListConstruct && !holdsTensors(node.output()->type());
    const bool needsFixed = (isBookkeeping(node) && !isList) || !node.blocks().empty() ||
                            node.kind() == aten::slice || node.kind() == aten::narrow ||
                            node.kind() == aten::arange;
    return std::ranges::all_of(node.inputs(), [&](const Value* input) {
      // A plan's signature describes tensors, but not lists or tuples of them.
      const bool isHidden =
          holdsTensors(input->type()) && !input->type()->isSubtypeOf(*c10::OptionalType::ofTensor());
      if (isHidden)
        return defines(input) || input->node()->kind() == prim::Constant ||
               leaveOut(node, "its list of tensors was made outside the region");
      return !needsFixed || isFixed(input) || leaveOut(node, kVaries);
    });
  }

  /// A branch is decided when a plan is made. So is a loop, if it only checks sizes.
  bool takeBlocks(Node& node) {
    for (Block* block : node.blocks()) {
      const std::vector<Node*> inside = rewrite::allNodes(*block);
      if (node.kind() == prim::Loop && std::ranges::any_of(inside, computesTensor))
        return leaveOut(node, "a loop that computes on tensors; its body gets regions of its own");
      if (std::ranges::count(inside, prim::FallbackGraph, &Node::kind) > 0)
        return false;  // Needs the executor.
      members_.insert(block->param_node());
      if (isExpectedToRun(*block)) {
        if (!std::all_of(block->nodes().begin(), block->nodes().end(),
                         [&](Node* inner) { return take(*inner); }))
          return leaveOut(node, "it holds an operator that is left out");
      } else {
        if (std::ranges::any_of(inside, maySetState))
          return leaveOut(node, "a branch sets an attribute or a mode");
        members_.insert(inside.begin(), inside.end());
        for (Node* inner : inside) noteNotReached(*inner);
        if (!std::ranges::all_of(inside, [&](const Node* inner) { return assumesOnlyFixed(*inner); }))
          return leaveOut(node, kVaries);
      }
      if (!assumesOnlyFixed(*block->return_node())) return leaveOut(node, kVaries);
      for (const Value* output : block->outputs()) ownership_.share(output);
    }
    return true;
  }

  bool assumesOnlyFixed(const Node& node) const {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!isFixed(node.input(i)) && (isBookkeeping(node) || !shape::isNumberOperand(node, i))) return false;
    }
    return true;
  }

  const NodeFilter* accepts_;
  Steadiness* steadiness_;
  Run nodes_;
  std::unordered_set<const Node*> members_;  ///< The nodes, and all inside their blocks.
  std::unordered_set<const Value*> numbers_;
  Ownership ownership_;
};

void collectRuns(Block& block, const NodeFilter& accepts, Steadiness& steadiness, std::vector<Run>& runs) {
  for (Node* node : Run(block.nodes().begin(), block.nodes().end())) {
    if (!node->blocks().empty()) steadiness.liftOutOfBlocks(*node);
  }
  RunBuilder builder(accepts, steadiness);
  const auto finish = [&] {
    if (!builder.nodes().empty()) runs.push_back(builder.nodes());
    builder = RunBuilder(accepts, steadiness);
  };
  for (Node* node : Run(block.nodes().begin(), block.nodes().end())) {
    if (builder.nodes().size() == kMaxRunLength) finish();
    if (builder.add(*node)) continue;
    finish();
    for (Block* inner : node->blocks()) collectRuns(*inner, accepts, steadiness, runs);
  }
  finish();
}

}  // namespace

std::vector<Run> findRuns(Block& block, const NodeFilter& accepts) {
  Steadiness steadiness(*block.owningGraph());
  std::vector<Run> runs;
  collectRuns(block, accepts, steadiness, runs);
  return runs;
}

}  // namespace torchgraft::passes
