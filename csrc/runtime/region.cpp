#include "csrc/runtime/region.h"

#include "csrc/diagnostics/counters.h"
#include "csrc/diagnostics/pass_log.h"
#include "csrc/diagnostics/report.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/graph/quantized.h"
#include "csrc/runtime/guards.h"
#include "csrc/runtime/per_thread.h"
#include "csrc/runtime/scratch.h"
#include "csrc/runtime/state.h"
#include "csrc/runtime/worker.h"
#include "passes/partition/mkldnn.h"
#include "passes/partition/observed.h"
#include "passes/profile/profile.h"
#include "passes/region/writes.h"
#include "passes/workarounds/fence_loops.h"

namespace torchgraft::runtime {
namespace {

using diagnostics::counters;

std::shared_ptr<torch::jit::Graph> withoutTypes(torch::jit::Graph& graph) {
  auto copy = graph.copy();
  passes::eraseTensorTypes(*copy);
  return copy;
}

/// A GraphExecutor would bring the graph back to our passes.
torch::jit::Code interpreted(torch::jit::Graph& graph) {
  const auto copy = graph.copy();
  passes::fenceLoops(*copy);
  return torch::jit::Code(copy, "torchgraft_region");
}

std::set<size_t> parametersOf(const torch::jit::Node& region) {
  std::set<size_t> positions;
  if (region.hasAttribute(graph::parametersKey()))
    positions.insert(region.is(graph::parametersKey()).begin(), region.is(graph::parametersKey()).end());
  for (size_t i = 0; i < region.inputs().size(); ++i) {
    const torch::jit::Node& source = *region.input(i)->node();
    // The weights of a recurrent layer.
    if (source.kind() == c10::prim::ListUnpack && source.input()->node()->kind() == c10::prim::GetAttr)
      positions.insert(i);
    const auto owner =
        source.kind() == c10::prim::GetAttr ? source.input()->type()->cast<c10::ClassType>() : nullptr;
    const auto slot =
        owner && owner->is_module() ? owner->findAttributeSlot(source.s(c10::attr::name)) : std::nullopt;
    if (slot && owner->is_parameter(*slot)) positions.insert(i);
  }
  return positions;
}

/// Tells the regions in `graph` which of their inputs are `parameters` of the one that was split.
void handDown(const std::set<size_t>& parameters, torch::jit::Graph& graph) {
  std::map<torch::jit::Node*, std::vector<int64_t>> positions;
  for (const size_t parameter : parameters) {
    for (const auto& [user, offset] : graph.inputs()[parameter]->uses()) {
      if (user->kind() == graph::regionKind()) positions[user].push_back(static_cast<int64_t>(offset));
    }
  }
  for (auto& [region, own] : positions) region->is_(graph::parametersKey(), std::move(own));
}

/// The interpreter makes the regions of a function one after another, on one thread.
std::shared_ptr<CompileBudget> budgetOf(const torch::jit::Graph& function) {
  auto& [graph, budget] = perThread<std::pair<const torch::jit::Graph*, std::weak_ptr<CompileBudget>>>();
  std::shared_ptr<CompileBudget> shared = graph == &function ? budget.lock() : nullptr;
  if (!shared) budget = shared = std::make_shared<CompileBudget>();
  graph = &function;
  return shared;
}

bool holdsQuantized(torch::jit::Graph& profiled) {
  return std::ranges::any_of(graph::allNodes(*profiled.block()),
                             [](const torch::jit::Node* node) { return graph::touchesQuantized(*node); });
}

RegionFacts factsOf(const torch::jit::Node& region) {
  const bool maySplit = region.hasAttribute(graph::maySplitKey());
  auto graph = maySplit ? withoutTypes(*region.g(c10::attr::Subgraph)) : region.g(c10::attr::Subgraph);
  return {passes::withoutMkldnn(graph),
          interpreted(*graph),
          parametersOf(region),
          passes::changedInputs(*graph),
          static_cast<graph::MaySplit>(maySplit ? region.i(graph::maySplitKey()) : 0),
          budgetOf(*region.owningGraph())};
}

}  // namespace

Region::Region(const torch::jit::Node& node)
    : profiled_(node.hasAttribute(graph::maySplitKey()) ? node.g(c10::attr::Subgraph) : nullptr),
      facts_(factsOf(node)),
      isQuantized_(profiled_ && holdsQuantized(*profiled_)),
      usesObserved_(passes::usesObservedValue(*facts_.graph)),
      overrides_(*facts_.graph) {
  StorageHolders holders(*node.owningGraph());
  Worker::instance().runHere([&] { newest_ = &variants_.emplace_back(facts_, Variant::Tensors(), holders); });
  ++counters().regions;
}

Region::~Region() {
  releaseScratch();
}

void Region::run(torch::jit::Stack& stack) {
  if (diagnostics::Recording* recording = diagnostics::Recording::current())
    return runRecorded(stack, *recording);
  const auto serve = [&] {
    if (runCompiled(stack)) return;
    if (diagnostics::isReporting()) diagnostics::report(diagnostics::Finding::Fallback, causeOfMiss(stack));
    runOriginal(stack);
  };
  facts_.budget->isLeft() ? serve() : facts_.budget->earn(secondsOf(serve));
}

bool Region::runCompiled(torch::jit::Stack& stack) {
  const config::Config* config = config::current();
  Outcome outcome = Outcome::Missed;
  if (config != nullptr && whyNotEligible(&overrides_) == nullptr) {
    if (const Split* split = split_.isMade ? &split_ : runPlan(stack, *config, outcome)) {
      torch::jit::InterpreterState(split->code.value()).run(stack);  // Its regions count for themselves.
      return true;
    }
  }
  ++(outcome == Outcome::Ran ? counters().compiledCalls : counters().fallbackCalls);
  return outcome == Outcome::Ran;
}

Region::Split* Region::runPlan(torch::jit::Stack& stack, const config::Config& config, Outcome& outcome) {
  using passes::SplitAt;
  Variant& variant = currentVariant();
  // A split is for good, and calls without autocast would pay for it.
  const bool isHopeful = facts_.maySplit == graph::MaySplit::WhenRefused && !graph::isAutocastOn();
  if (!variant.wantsGradient(stack)) {
    outcome = variant.run(stack, config);
    // One odd call, such as an empty batch, is not to cost all others their quantized operators.
    if (outcome == Outcome::Refused && isHopeful && !(isQuantized_ && variant.hasPlan()))
      return make(split_, SplitAt::Calls, config);
  } else if (graph::isAutocastOn()) {
    return nullptr;
  } else if (usesObserved_) {
    return profiled_ ? make(splitForGradients_, SplitAt::Observed, config) : nullptr;
  } else {
    if (!variant.habit().wasRefused() || !isHopeful)
      outcome = variant.runForAutograd(stack, config, shared_from_this());
    if (outcome != Outcome::Ran && variant.habit().wasRefused() && isHopeful)
      return make(splitForGradients_, SplitAt::NoDerivative, config);
  }
  return outcome == Outcome::TooManyPlans && profiled_ ? make(split_, SplitAt::PinnedValues, config)
                                                       : nullptr;
}

Region::Split* Region::make(Split& split, passes::SplitAt where, const config::Config& config) {
  if (split.isMade) return &split;
  Worker::instance().compileHere([&] {
    const std::scoped_lock lock(changing_);
    if (split.isMade) return;
    try {
      const c10::AutoGradMode noGradients(false);
      const std::shared_ptr<torch::jit::Graph> graph = passes::splitRegion(*profiled_, where, config);
      handDown(facts_.parameters, *graph);
      split.code.emplace(graph, "torchgraft_split");
    } catch (const std::exception& failure) {
      diagnostics::reportFailure(failure, config);
      split.code = facts_.original;
    }
    split.isMade = true;
  });
  return split.isMade ? &split : nullptr;
}

void Region::runOriginal(torch::jit::Stack& stack) const {
  torch::jit::InterpreterState(facts_.original).run(stack);
}

std::string Region::causeOfMiss(const torch::jit::Stack& stack) {
  const auto inputs = torch::jit::last(stack, facts_.graph->inputs().size());
  if (graph::isAutocastOn() && wantsGradient(inputs)) return "gradients are wanted under autocast";
  const char* obstacle = whyNotEligible(&overrides_);
  return obstacle != nullptr ? obstacle : newest_.load()->causeOfMiss(inputs.vec());
}

/// Where compiled code has served the call, the original nodes can run as well, on a copy of what they write
/// to.
void Region::runRecorded(torch::jit::Stack& stack, diagnostics::Recording& recording) {
  const torch::jit::Stack inputs = torch::jit::last(stack, facts_.graph->inputs().size()).vec();
  const torch::jit::Stack copies = recording.compares() ? withOwnState(inputs, facts_.changed) : inputs;
  const rewrite::RuleCounter counter(&recording.builtInRules);
  if (!runCompiled(stack)) {
    recording.noteMiss(causeOfMiss(stack));
    runOriginal(stack);
  } else if (recording.compares()) {
    torch::jit::Stack theirs = copies;
    runOriginal(theirs);
    torch::jit::Stack ours = torch::jit::last(stack, theirs.size()).vec();
    for (const size_t position : facts_.changed) {
      if (!inputs[position].isTensor()) continue;
      ours.push_back(inputs[position]);
      theirs.push_back(copies[position]);
    }
    recording.compare(ours, theirs);
  }
}

Variant& Region::currentVariant() {
  if (Variant& variant = *newest_; variant.isUpToDate()) return variant;
  Worker::instance().runHere([&] {
    const std::scoped_lock lock(changing_);
    std::optional<Variant::Tensors> live = variants_.back().catchUp();
    if (!live) return;
    if (variants_.size() + 1 >= kMaxVariants) {
      for (const torch::jit::Node* node : graph::allNodes(*facts_.graph->block())) {
        for (const at::Tensor& tensor : graph::tensorsIn(*node)) live->insert(tensor.unsafeGetTensorImpl());
      }
    }
    StorageHolders holders(*facts_.graph);
    newest_ = &variants_.emplace_back(facts_, std::move(*live), holders);
  });
  return *newest_;
}

}  // namespace torchgraft::runtime
