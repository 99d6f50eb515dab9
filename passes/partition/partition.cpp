#include "passes/partition/partition.h"

#include "csrc/diagnostics/instrument.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/modes.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/graph/quantized.h"
#include "csrc/graph/slots.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/partition/loops.h"
#include "passes/partition/mkldnn.h"
#include "passes/partition/observed.h"
#include "passes/partition/pinning.h"
#include "passes/partition/runs.h"
#include "passes/profile/profile.h"
#include "passes/region/decompose.h"
#include "passes/region/writes.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;

constexpr std::string_view kNotSupported = "not a supported operator";

/// True of unknown types: a branch that the profiling run did not take is compiled when it is first taken.
bool mayBeSupported(Node& node, at::ArrayRef<Value*> values) {
  return std::ranges::all_of(values, [&](const Value* value) {
    const auto* type = value->type()->castRaw<c10::TensorType>();
    if (type == nullptr) return true;
    if (!type->device().value_or(at::kCPU).is_cpu())
      return diagnostics::leaveOut(node, "a tensor is not on the CPU");
    if (type->requiresGrad() == true) return diagnostics::leaveOut(node, "a tensor requires gradients");
    const at::ScalarType dtype = type->scalarType().value_or(at::kFloat);
    return ops::kernelType(dtype) || diagnostics::leaveOut(node, c10::str("kernels do not handle ", dtype));
  });
}

/// Where the target comes from is for the run to judge.
void writeToCopy(Graph& graph) {
  Node* write = graph.return_node()->prev();
  const torch::jit::WithInsertPoint here(write);
  write->replaceInput(0, graph.insert(aten::clone, {write->input(0)}));
}

/// Marks the node if a plan can call ATen for it.
bool takeAsCall(Node& node) {
  if (!ops::isCallable(node) || !mayBeSupported(node, node.inputs()) || !mayBeSupported(node, node.outputs()))
    return false;
  try {
    const auto wasProfiled = [](const TensorSpec& spec, const Value* output) {
      return !output->isCompleteTensor() || graph::specOf(output).sizes == spec.sizes;
    };
    // If zeros give other sizes, those depend on the data.
    if (!std::ranges::equal(ops::probeAtenCall(node), node.outputs(), wasProfiled)) return false;
  } catch (const graph::ModesChanged&) {  // NOLINT(bugprone-empty-catch): each plan will find out,
  } catch (const NotKnown&) {             // NOLINT(bugprone-empty-catch): and here too.
  } catch (const Unsupported&) {
    return false;
  }
  ops::markAtenCall(node, true);
  return true;
}

bool isCopy(const Node* node) {
  return ops::definitionOf(*node)->isCopy && !ops::isAtenCall(*node);
}

/// A signature describes tensors, but not what an object or a dict holds. So the region also gets the
/// contents of each slot that it reads, as they are before it.
void passEarlierContents(Node& region) {
  Graph& inside = *region.g(c10::attr::Subgraph);
  const torch::jit::WithInsertPoint here(&region);
  for (Node* read : graph::allNodes(*inside.block())) {
    if (read->hasAttribute(graph::earlierKey()))
      read->removeAttribute(graph::earlierKey());  // From a larger region.
    if (!graph::readsSlot(*read) || read->input(0)->node() != inside.param_node()) continue;
    // An object may lack an attribute until some branch has set it.
    if (read->kind() == c10::prim::GetAttr && !read->input()->type()->is_module()) continue;
    Value* container = region.input(read->input(0)->offset());
    const std::string key = graph::keyOf(*read).value();
    Graph& graph = *region.owningGraph();
    Value* earlier = region.addInput(read->kind() == c10::prim::GetAttr
                                         ? graph.insertGetAttr(container, key)
                                         : graph.insert(c10::Symbol::aten("get"), {container, key}));
    read->i_(graph::earlierKey(),
             static_cast<int64_t>(inside.addInput()->setType(earlier->type())->offset()));
  }
}

bool lacksDerivative(const Node& node) {
  const auto isNarrow = [](const Value* value) {
    const auto* type = value->type()->castRaw<c10::TensorType>();
    return type != nullptr && c10::isReducedFloatingType(type->scalarType().value_or(at::kFloat));
  };
  return ops::definitionOf(node)->hasNoDerivative ||
         std::string_view(node.kind().toUnqualString()).starts_with("unsafe_") ||
         std::ranges::any_of(node.inputs(), isNarrow) || std::ranges::any_of(node.outputs(), isNarrow);
}

/// Whether smaller regions might be compiled where this one is refused.
bool isHopeful(Graph& region) {
  return ops::holdsAtenCall(*region.block()) || !sharedWrites(region).empty() || usesObservedValue(region) ||
         std::ranges::any_of(graph::allNodes(*region.block()), [](Node* node) {
           return graph::readsSlot(*node) || graph::writesSlot(*node) || mayBecomeRounds(*node) ||
                  (node->kind() == c10::prim::Loop && followsStructure(*node)) || lacksDerivative(*node) ||
                  graph::touchesQuantized(*node);
         });
}

/// `further` is the finest split that the region may need.
void wrapInRegion(const Run& run, const graph::ConstantFilter& isFrozen, graph::MaySplit further) {
  using enum graph::MaySplit;
  const graph::Excerpt excerpt = graph::copyNodes(run, isFrozen);
  if (further == WhenRefused && !isHopeful(*excerpt.graph)) further = WhenPinned;
  if (further == WhenPinned && !mayPinValues(*excerpt.graph) && !usesObservedValue(*excerpt.graph))
    further = Never;
  if (further == Never) eraseTensorTypes(*excerpt.graph);  // Partitioning it again would need them.
  Node* region =
      run.back()->owningGraph()->create(graph::regionKind(), excerpt.inputs, 0)->insertAfter(run.back());
  region->g_(c10::attr::Subgraph, excerpt.graph)->copyMetadata(run.front());
  if (further != Never) region->i_(graph::maySplitKey(), static_cast<int64_t>(further));
  passEarlierContents(*region);
  for (const Value* output : excerpt.outputs) region->addOutput()->setType(output->type());
  graph::replaceExcerpt(run, excerpt, region->outputs());
}

void wrapRuns(Graph& graph, std::vector<Run> runs, graph::MaySplit further) {
  const graph::ConstantFilter isFrozen = graph::unwrittenConstants(graph.shared_from_this());
  for (Run& run : runs) {
    // Views, sizes and calls at the end are as cheap outside, and ATen is as good at a lone copy.
    const bool pays = std::ranges::any_of(run, computes) || std::ranges::count_if(run, isCopy) >= 2;
    const auto isWorthEndingOn = [](Node* node) {
      return !node->blocks().empty() || computes(node) || isCopy(node);
    };
    for (; !run.empty() && !(pays && isWorthEndingOn(run.back())); run.pop_back()) {
      if (!ops::isAtenCall(*run.back()))
        diagnostics::leaveOut(*run.back(), "nothing to gain: it only makes a view, a check or one copy");
    }
    if (!run.empty()) wrapInRegion(run, isFrozen, further);
  }
  for (Node* node : graph::allNodes(*graph.block())) {
    ops::markAtenCall(*node, false);
    unmarkObserved(*node);
  }
}

}  // namespace

bool isExcluded(const Node& node, const config::Config& config) {
  return config.excluded.contains(node.kind()) ||
         (!config.excluded.empty() &&
          config.excluded.contains(ops::outOfPlaceKind(node).value_or(node.kind())));
}

/// Also in a branch that has not run yet.
bool Partitioner::holdsExcluded(const Node& node) const {
  return isExcluded(node, config_) || std::ranges::any_of(node.blocks(), [&](const torch::jit::Block* block) {
           return std::any_of(block->nodes().begin(), block->nodes().end(),
                              [&](const Node* inner) { return holdsExcluded(*inner); });
         });
}

/// Lowers the node alone, so that a region never holds one that it would have to refuse.
bool Partitioner::isCompilable(Node& node) const {
  if (holdsExcluded(node)) return diagnostics::leaveOut(node, "turned off by TORCHGRAFT_EXCLUDE");
  // It cannot be tried alone. If its region is refused, that is split without it.
  if (graph::touchesQuantized(node))
    return graph::isBookkeeping(node) || !node.blocks().empty() ||
           ops::definitionOf(node)->quantizedLowering ||
           diagnostics::leaveOut(node, "it is not compiled for quantized tensors");
  if (!mayBeSupported(node, node.inputs()) || !mayBeSupported(node, node.outputs())) return false;
  if (graph::isBookkeeping(node) || node.kind() == c10::prim::If || node.kind() == c10::prim::Loop)
    return true;
  const auto definition = ops::definitionOf(node);
  if (!definition->shape) return diagnostics::leaveOut(node, kNotSupported);
  if (definition->isAtenFaster && definition->isAtenFaster(node, config_.machine))
    return diagnostics::leaveOut(node, "PyTorch's own kernel is faster");
  std::vector<Node*> nodes;
  for (Value* input : node.inputs()) {
    const bool changes = std::ranges::any_of(
        input->uses(), [](const torch::jit::Use& use) { return graph::changesList(*use.user); });
    if (graph::holdsTensors(input->type()) && input->node()->kind() == c10::prim::ListConstruct && !changes)
      nodes.push_back(input->node());
  }
  nodes.push_back(&node);
  try {
    const std::shared_ptr<Graph> alone = graph::copyNodes(nodes, [](const Value*) { return true; }).graph;
    if (ops::outOfPlaceKind(node)) writeToCopy(*alone);
    trial_(alone);
    return true;
  } catch (const graph::ModesChanged&) {
    return true;
  } catch (const NotKnown&) {
    return definition->lowering || hasDecomposition(node) || ops::outOfPlaceKind(node) ||
           diagnostics::leaveOut(node, kNotSupported);
  } catch (const Unsupported& reason) {
    return diagnostics::leaveOut(node, reason.what());
  }
}

void Partitioner::formRegions(Graph& graph) const {
  markObserved(graph);
  // TORCHGRAFT_EXCLUDE does not know MKLDNN's names for operators.
  for (const Run& run : config_.excluded.empty() ? findMkldnnRuns(*graph.block()) : std::vector<Run>())
    wrapInRegion(
        run, [](const Value* constant) { return !graph::holdsTensors(constant->type()); },
        graph::MaySplit::Never);
  wrapRuns(graph,
           findRuns(*graph.block(), [&](Node& node) { return isCompilable(node) || takeAsCall(node); }),
           graph::MaySplit::WhenRefused);
}

void Partitioner::formRegionsOf(Graph& graph, const std::unordered_set<const Node*>& nodes) const {
  markObserved(graph);
  wrapRuns(graph,
           findRuns(*graph.block(),
                    [&](Node& node) {
                      return nodes.contains(&node) || graph::isBookkeeping(node)
                                 ? isCompilable(node)
                                 : diagnostics::leaveOut(node, "PyTorch's fuser does not take it");
                    }),
           graph::MaySplit::WhenRefused);
}

void Partitioner::formRegionsBetweenCalls(Graph& graph) const {
  const auto accepts = [&](Node& node) { return !ops::isAtenCall(node) && isCompilable(node); };
  wrapRuns(graph, findRuns(*graph.block(), accepts, {.assume = Assume::InputsToo, .isHopeful = false}),
           graph::MaySplit::WhenPinned);
}

void Partitioner::formDifferentiableRegions(Graph& graph) const {
  const auto accepts = [&](Node& node) {
    return !ops::isAtenCall(node) && !lacksDerivative(node) && isCompilable(node);
  };
  wrapRuns(graph, findRuns(*graph.block(), accepts, {.assume = Assume::InputsToo, .isHopeful = false}),
           graph::MaySplit::WhenPinned);
}

void Partitioner::formRegionsBetweenObserved(Graph& graph) const {
  const auto accepts = [&](Node& node) { return ops::isAtenCall(node) || isCompilable(node); };
  std::vector<Run> runs =
      findRuns(*graph.block(), accepts, {.assume = Assume::InputsToo, .endsAtObserved = true});
  // Such a region would be split again, and for ever.
  std::erase_if(runs, [](const Run& run) { return usesObservedValue({run.data(), run.size()}); });
  for (Node* node : graph::allNodes(*graph.block())) unmarkObserved(*node);
  wrapRuns(graph, std::move(runs), graph::MaySplit::WhenRefused);
}

void Partitioner::formGeneralRegions(Graph& graph) const {
  const auto accepts = [&](Node& node) {
    return !ops::isAtenCall(node) && !mayPinValue(node) && isCompilable(node);
  };
  wrapRuns(graph, findRuns(*graph.block(), accepts, {.assume = Assume::OnlyIntegers, .isHopeful = false}),
           graph::MaySplit::Never);
}

}  // namespace torchgraft::passes
