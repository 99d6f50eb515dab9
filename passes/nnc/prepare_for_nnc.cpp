#include "passes/nnc/prepare_for_nnc.h"

#include <torch/csrc/jit/ir/alias_analysis.h>
#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/profiling_graph_executor_impl.h>

#include <set>

#include "csrc/graph/edit.h"
#include "csrc/ops/promotion.h"
#include "csrc/ops/registry.h"
#include "passes/nnc/decompose_for_nnc.h"
#include "passes/partition/partition.h"
#include "passes/partition/runs.h"
#include "passes/region/decompose.h"
#include "passes/rules/guarded.h"
#include "passes/workarounds/fallback_graphs.h"
#include "passes/workarounds/fuser_flags.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;

/// On the nodes of a trial decomposition: which original node they come from.
const c10::Symbol kOrigin = c10::Symbol::attr("torchgraft_origin");
/// On the nodes of a fallback: how many guards missed on the way to them.
const c10::Symbol kMisses = c10::Symbol::attr("torchgraft_misses");

int64_t missesBefore(const Node& node) {
  return node.hasAttribute(kMisses) ? node.i(kMisses) : 0;
}

/// After a few misses the executor fuses for symbolic shapes, and then takes no matmul.
bool fusesStatically(int64_t misses) {
  for (const auto& [behavior, count] : torch::jit::getFusionStrategy()) {
    misses -= static_cast<int64_t>(count);
    if (misses < 0) return behavior == torch::jit::FusionBehavior::STATIC;
  }
  return false;
}

/// Whether the types of the node's tensor operands decide those of its results.
bool hasDeterminedType(Node& node) {
  if (graph::isBookkeeping(node)) return true;
  const auto isOpen = [](const Value* value) {
    return value->type()->cast<c10::TensorType>() && !value->isCompleteTensor();
  };
  if (std::ranges::any_of(node.inputs(), isOpen)) return false;
  if (node.maybeSchema() != nullptr && torch::jit::tensorexpr::isSupported(&node)) return true;
  try {
    ops::predictTypes(node);
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

bool isWorthTrying(Node* node, const config::Config& config) {
  if (node->outputs().size() != 1 || torch::jit::tensorexpr::isSupported(node) || !hasDecomposition(*node) ||
      isExcluded(*node, config))
    return false;
  const auto* type = node->output()->type()->castRaw<c10::TensorType>();
  if (type == nullptr) return false;
  if (type->device().value_or(at::kCPU).is_cuda()) return torch::jit::canFuseOnGPU();
  return torch::jit::canFuseOnCPU() && ops::kernelType(type->scalarType().value_or(at::kHalf));
}

/// A copy of `stretch` with those nodes decomposed whose origin is among `chosen`.
std::shared_ptr<Graph> decomposeChosen(Graph& stretch, const std::set<int64_t>& chosen) {
  const auto isChosen = [&](const Match& match) {
    const Node* root = match.root->node();
    return root->hasAttribute(kOrigin) && chosen.contains(root->i(kOrigin)) &&
           !torch::jit::tensorexpr::isSupported(match.root->node());
  };
  const auto passOn = [](const Rule&, const Match& match, at::ArrayRef<Node*> pieces) {
    for (Node* piece : pieces) {
      if (piece->kind() != c10::prim::Constant) piece->i_(kOrigin, match.root->node()->i(kOrigin));
    }
  };
  std::shared_ptr<Graph> copy = stretch.copy();
  decomposeForNnc(copy, {.accepts = isChosen, .observe = passOn});
  return copy;
}

/// Rules may change the strides that address no memory, but a program can read those too.
bool hasSameStrides(const Value* a, const Value* b) {
  return !a->isCompleteTensor() || !b->isCompleteTensor() ||
         graph::specOf(a).strides == graph::specOf(b).strides;
}

/// Asks the fuser itself, and takes back each decomposition of which it leaves a piece outside its groups.
std::shared_ptr<Graph> decomposeWhereItPays(Graph& original, const config::Config& config) {
  const std::shared_ptr<Graph> stretch = original.copy();
  std::set<int64_t> chosen;
  for (Node* node : stretch->nodes()) {
    if (isWorthTrying(node, config)) node->i_(kOrigin, *chosen.insert(std::ssize(chosen)).first);
  }
  while (!chosen.empty()) {
    std::shared_ptr<Graph> decomposed = decomposeChosen(*stretch, chosen);
    std::shared_ptr<Graph> fused = decomposed->copy();
    torch::jit::FuseTensorExprs(fused);
    size_t refused = 0;
    for (const Node* node : fused->nodes())
      refused += node->hasAttribute(kOrigin) ? chosen.erase(node->i(kOrigin)) : 0;
    if (refused > 0) continue;
    if (!std::ranges::equal(decomposed->outputs(), original.outputs(), hasSameStrides)) return nullptr;
    for (Node* node : decomposed->nodes()) {
      if (node->hasAttribute(kOrigin)) node->removeAttribute(kOrigin);
    }
    return decomposed;
  }
  return nullptr;
}

void replaceGuarded(const Run& run, const graph::Excerpt& original, Graph& decomposed) {
  for (Node* node : original.graph->nodes()) {
    if (node->kind() != c10::prim::Constant) node->i_(kMisses, missesBefore(*node) + 1);
  }
  // The decomposed nodes may hold copies of the weights.
  Node* branch = insertGuardedBranch(original, *run.back()->next(), graph::constantOperands(run));
  graph::fillBlock(*branch->blocks()[0], decomposed, original.inputs);
  graph::replaceExcerpt(run, original, branch->outputs());
}

}  // namespace

void prepareForNnc(const std::shared_ptr<Graph>& graph, const config::Config& config) {
  if (std::ranges::none_of(graph::allNodes(*graph->block()),
                           [&](Node* node) { return isWorthTrying(node, config); }))
    return;
  const graph::ConstantFilter isFrozen = graph::unwrittenConstants(graph);
  const torch::jit::AliasDb aliases(graph);
  const auto fits = [&](Node& node) {
    return hasDeterminedType(node) && !makesSomethingToWrite(node, aliases) && !looksRedundant(node);
  };
  for (const Run& run : findRuns(*graph->block(), fits)) {
    if (!std::ranges::all_of(run, [](const Node* node) { return fusesStatically(missesBefore(*node)); }))
      continue;
    const graph::Excerpt original = graph::copyNodes(run, isFrozen);
    if (const auto decomposed = decomposeWhereItPays(*original.graph, config))
      replaceGuarded(run, original, *decomposed);
  }
}

}  // namespace torchgraft::passes
