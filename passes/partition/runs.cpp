#include "passes/partition/runs.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/diagnostics/instrument.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/quantized.h"
#include "csrc/graph/slots.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/partition/hoist.h"
#include "passes/partition/loops.h"
#include "passes/partition/observed.h"
#include "passes/partition/prepare_quantized.h"
#include "passes/partition/shared_writes.h"
#include "passes/region/ownership.h"
#include "passes/region/rounds.h"

namespace torchgraft::passes {
namespace {

using graph::isTensor;
using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

constexpr size_t kMaxRunLength = 2048;
constexpr std::string_view kVaries = "it depends on a value that may change from call to call";

bool computesTensor(const Node* node) {
  return node->kind() != prim::Constant && node->blocks().empty() && !graph::isBookkeeping(*node) &&
         std::ranges::any_of(node->outputs(), isTensor);
}

bool writesTensor(const Node& node) {
  return node.maybeSchema() != nullptr && node.schema().is_mutable() &&
         std::ranges::any_of(node.inputs(), [](const Value* input) {
           return isTensor(input) || graph::holdsTensors(input->type());
         });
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
      c10::filter(graph::allNodes(branch), [](Node* const& node) { return computesTensor(node); });
  return computing.empty() || std::ranges::any_of(computing, [&](const Node* node) {
           return std::ranges::any_of(node->outputs(), wasSeen);
         });
}

/// Where a round has more to do, the regions in the loop's body run it as fast, and tile it.
bool hasSmallTensors(Block& body) {
  constexpr size_t kMaxElements = 16384;
  return std::ranges::all_of(graph::allNodes(body), [](Node* node) {
    return !computes(node) || node->outputs().empty() || !isTensor(node->outputs().front()) ||
           node->outputs().front()->type()->expectRef<c10::TensorType>().numel().value_or(0) <= kMaxElements;
  });
}

class RunBuilder {
 public:
  RunBuilder(const NodeFilter& accepts, StableValues& stable, const RunRules& rules)
      : rules_(rules),
        accepts_(&accepts),
        stable_(&stable),
        sharedWrites_([this](const Value* value) { return defines(value); },
                      [this](const Value* value) { return isPosition(value); }) {}
  RunBuilder(const RunBuilder&) = delete;
  RunBuilder& operator=(const RunBuilder&) = delete;

  /// False if the node must end the run.
  bool add(Node& node) {
    if (node.kind() == prim::Constant) return true;
    if (nodes_.empty() && graph::readsSlot(node)) return true;
    if (mayPrecede(node)) {
      if (!nodes_.empty()) moveAbove(node, *nodes_.front());
      return true;
    }
    if (!take(node)) return false;
    nodes_.push_back(&node);
    return true;
  }

  const Run& nodes() const { return nodes_; }
  bool isBetterInNext(const Node& node) const {
    return sharedWrites_.wouldNeedCopy(node) || observed_.isUsedBy(node);
  }

 private:
  bool defines(const Value* value) const { return members_.contains(value->node()); }

  bool mayPrecede(const Node& node) const {
    if (std::ranges::any_of(node.inputs(), [&](const Value* input) { return defines(input); })) return false;
    if (readsScale(node)) return !mayHaveWritten_;
    return stable_->isHoistable(node) && !writtenKeys_.contains(graph::keyOf(node));
  }

  bool take(Node& node) {
    if (isBetterInNext(node)) return false;
    if (graph::writesSlot(node) || graph::readsSlot(node) || graph::testsSlot(node)) {
      if (!takeSlot(node)) return false;
      ownership_.add(node);
    } else if (node.kind() != prim::Constant && !takeSizeArithmetic(node)) {
      if (!(*accepts_)(node) || !hasFitOperands(node) || !takeBlocks(node)) return false;
      ownership_.add(node);
      hasComputed_ = hasComputed_ || computes(&node);
    }
    members_.insert(&node);
    if (rules_.endsAtObserved) observed_.add(node);
    return true;
  }

  /// A plan knows containers by their identity, and of their contents only what the region reads or has
  /// written.
  bool takeSlot(const Node& node) {
    const Value* container = node.input(0);
    if (!rules_.isHopeful || depth_ > (container->type()->kind() == c10::TypeKind::DictType ? 1 : 0))
      return false;
    if (defines(container) ? !graph::buildsDict(*container->node())
                           : graph::testsSlot(node) || container->node()->kind() == prim::Constant)
      return false;
    if (graph::writesSlot(node)) writtenKeys_.insert(graph::keyOf(node));
    return true;
  }

  /// Arithmetic on 0-dim tensors that were made of sizes.
  bool takeSizeArithmetic(Node& node) {
    const auto isNumber = [&](const Value* input) { return numbers_.contains(input); };
    const auto isKnown = [&](const Value* input) {
      const auto constant = torch::jit::toIValue(input);
      return constant ? !constant->isTensor() || constant->toTensor().dim() == 0 : isNumber(input);
    };
    if (!std::ranges::all_of(node.outputs(), [&](const Value* output) { return stable_->mayAssume(output); }))
      return false;
    const bool isStart = graph::makesTensorOfNumber(node) && isFixed(node.input());
    const bool isStep =
        std::ranges::any_of(node.inputs(), isNumber) && std::ranges::all_of(node.inputs(), isKnown) &&
        (graph::makesNumberOfTensor(node) || (ops::hasShapeFunction(node) && !ops::outOfPlaceKind(node)));
    if ((isStart || isStep) && node.outputs().size() == 1) numbers_.insert(node.output());
    return isStart || isStep;
  }

  bool isFixed(const Value* value) const { return defines(value) || stable_->isStable(value); }

  bool isPosition(const Value* value) const { return defines(value) || stable_->isPosition(value); }

  bool takeWrite(Node& node) {
    if (ownership_.mayWrite(node)) return true;
    mayHaveWritten_ = true;
    const char* obstacle = rules_.isHopeful
                               ? sharedWrites_.add(node, hasComputed_)
                               : "it writes to a tensor that has views, or that was made outside the region";
    return obstacle == nullptr || diagnostics::leaveOut(node, obstacle);
  }

  bool hasFitOperands(Node& node) {
    if (graph::makesTensorOfNumber(node)) return false;
    const auto isFromOutside = [&](const Value* input) {
      return graph::isQuantized(input) && !defines(input);
    };
    if (graph::touchesQuantized(node) &&
        (!rules_.isHopeful || std::ranges::any_of(node.inputs(), isFromOutside)))
      return diagnostics::leaveOut(node, "a quantized tensor would enter or leave a region");
    if (ops::isAtenCall(node) && !hasComputed_) return false;  // It is as cheap before the region.
    if (graph::makesNumberOfTensor(node))
      return diagnostics::leaveOut(node, "it reads a number from a tensor");
    if (graph::changesList(node) && !defines(node.input(0)))
      return diagnostics::leaveOut(node, "its list was made outside the region");
    if (ops::outOfPlaceKind(node) && !graph::changesList(node) && !takeWrite(node)) return false;
    const bool takesPositions = node.kind() == prim::Loop
                                    ? mayBecomeRounds(node)
                                    : node.kind() == aten::slice || node.kind() == aten::narrow;
    const bool isList = node.kind() == prim::ListConstruct && !graph::holdsTensors(node.output()->type());
    const bool needsFixed = (graph::isBookkeeping(node) && !isList) || !node.blocks().empty() ||
                            ops::isAtenCall(node) || ops::definitionOf(node)->needsStableNumbers;
    return std::ranges::all_of(node.inputs(), [&](const Value* input) {
      // A plan's signature describes tensors, but not lists of them, nor tuples.
      const bool isHidden =
          input->type()->kind() == c10::TypeKind::TupleType ||
          (graph::holdsTensors(input->type()) && !input->type()->isSubtypeOf(*c10::OptionalType::ofTensor()));
      if (isHidden)
        return defines(input) || input->node()->kind() == prim::Constant ||
               diagnostics::leaveOut(node, "its list of tensors was made outside the region");
      return !needsFixed || (takesPositions ? isPosition(input) : isFixed(input)) ||
             diagnostics::leaveOut(node, kVaries);
    });
  }

  /// A branch is decided when a plan is made. So is a loop, if it only checks sizes.
  bool takeBlocks(Node& node) {
    const int depth = depth_;
    depth_ += node.kind() == prim::Loop ? 2 : 1;
    const auto leave = c10::make_scope_exit([&] { depth_ = depth; });
    for (Block* block : node.blocks()) {
      const std::vector<Node*> inside = graph::allNodes(*block);
      const bool isUnrolled =
          node.kind() == prim::Loop && rules_.isHopeful && followsStructure(node) && !mayBecomeRounds(node);
      if (isUnrolled) markAsUnrolled(node);
      const bool isRounds =
          node.kind() == prim::Loop && !isUnrolled && std::ranges::any_of(inside, computesTensor);
      if (isRounds && !(rules_.isHopeful && mayBecomeRounds(node) && hasSmallTensors(*block)))
        return diagnostics::leaveOut(node,
                                     "a loop that computes on tensors; its body gets regions of its own");
      if (std::ranges::count(inside, prim::FallbackGraph, &Node::kind) > 0)
        return false;  // Needs the executor.
      members_.insert(block->param_node());
      if (isRounds || isExpectedToRun(*block)) {
        if (!std::all_of(block->nodes().begin(), block->nodes().end(),
                         [&](Node* inner) { return take(*inner) && !(isRounds && ops::isAtenCall(*inner)); }))
          return diagnostics::leaveOut(node, "it holds an operator that is left out");
      } else {
        if (std::ranges::any_of(inside, maySetState))
          return diagnostics::leaveOut(node, "a branch sets an attribute or a mode");
        members_.insert(inside.begin(), inside.end());
        for (Node* inner : inside) {
          diagnostics::noteNotReached(*inner);
          if (observed_.isUsedBy(*inner)) return false;
          if (rules_.endsAtObserved) observed_.add(*inner);
          mayHaveWritten_ = mayHaveWritten_ || writesTensor(*inner);
          if (graph::writesSlot(*inner)) writtenKeys_.insert(graph::keyOf(*inner));
          if (inner->kind() == prim::GetAttr && writtenKeys_.contains(graph::keyOf(*inner))) return false;
          if (inner->kind() == prim::Loop) members_.insert(inner->blocks()[0]->param_node());
        }
        if (!std::ranges::all_of(inside, [&](const Node* inner) { return assumesOnlyFixed(*inner); }))
          return diagnostics::leaveOut(node, kVaries);
      }
      if (!assumesOnlyFixed(*block->return_node())) return diagnostics::leaveOut(node, kVaries);
      for (const Value* output : block->outputs()) ownership_.share(output);
    }
    return true;
  }

  bool assumesOnlyFixed(const Node& node) const {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!isFixed(node.input(i)) && (graph::isBookkeeping(node) || !ops::isNumberOperand(node, i)))
        return false;
    }
    return true;
  }

  RunRules rules_;
  const NodeFilter* accepts_;
  StableValues* stable_;
  Run nodes_;
  std::unordered_set<const Node*> members_;  ///< The nodes, and all inside their blocks.
  std::unordered_set<const Value*> numbers_;
  Ownership ownership_;
  ObservedValues observed_;
  SharedWrites sharedWrites_;
  std::set<std::optional<std::string>> writtenKeys_;
  int depth_ = 0;  ///< 1 in a branch. Attributes are followed only outside, and dicts no deeper.
  bool hasComputed_ = false;
  bool mayHaveWritten_ = false;  ///< To a tensor from outside.
};

void collectRuns(Block& block, const NodeFilter& accepts, StableValues& stable, const RunRules& rules,
                 std::vector<Run>& runs) {
  for (Node* node : Run(block.nodes().begin(), block.nodes().end())) {
    if (!node->blocks().empty()) stable.hoistOutOfBlocks(*node);
  }
  std::optional<RunBuilder> builder(std::in_place, accepts, stable, rules);
  const auto finish = [&] {
    if (!builder->nodes().empty()) runs.push_back(builder->nodes());
    builder.emplace(accepts, stable, rules);
  };
  for (Node* node : Run(block.nodes().begin(), block.nodes().end())) {
    if (builder->nodes().size() == kMaxRunLength || builder->isBetterInNext(*node)) finish();
    if (builder->add(*node)) continue;
    finish();
    for (Block* inner : node->blocks()) collectRuns(*inner, accepts, stable, rules, runs);
  }
  finish();
}

}  // namespace

std::vector<Run> findRuns(Block& block, const NodeFilter& accepts, const RunRules& rules) {
  StableValues stable(*block.owningGraph(), rules.assume, rules.isHopeful);
  std::vector<Run> runs;
  collectRuns(block, accepts, stable, rules, runs);
  return runs;
}

bool computes(Node* node) {
  if (!node->blocks().empty()) {
    return std::ranges::any_of(node->blocks(), [](Block* block) {
      return std::any_of(block->nodes().begin(), block->nodes().end(), computes);
    });
  }
  const auto definition = ops::definitionOf(*node);
  return definition->shape && !definition->isCopy && !ops::isAtenCall(*node) &&
         (!ops::mayReturnAlias(*node) || ops::outOfPlaceKind(*node));
}

}  // namespace torchgraft::passes
