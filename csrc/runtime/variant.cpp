#include "csrc/runtime/variant.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/cpu/llvm/headroom.h"
#include "csrc/diagnostics/counters.h"
#include "csrc/diagnostics/pass_log.h"
#include "csrc/graph/edit.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/packed_parameter.h"
#include "csrc/runtime/planner.h"
#include "csrc/runtime/process_state.h"
#include "csrc/runtime/state.h"
#include "csrc/runtime/worker.h"
#include "passes/region/containers.h"

namespace torchgraft::runtime {

using diagnostics::counters;
using diagnostics::reportFailure;
using torch::jit::Graph;
using torch::jit::Node;

namespace {

/// Whether operators can run once more without a profiler or a trap showing it.
bool mayRunUnseen() {
  return !at::hasCallbacks() && !hostTraps();
}

}  // namespace

Variant::Variant(const RegionFacts& region, Tensors live, StorageHolders& holders)
    : region_(region),
      live_(std::move(live)),
      graph_(takeConstants(*region.graph, holders)),
      signatures_(*graph_) {}

Variant::~Variant() {
  Worker::instance().forget(this);
  Worker::instance().runHere([&] { plans_.clear(); });
}

std::shared_ptr<Graph> Variant::takeConstants(Graph& region, StorageHolders& holders) {
  std::shared_ptr<Graph> graph = region.copy();
  for (Node* node : graph::allNodes(*graph->block())) {
    if (graph::tensorsIn(*node).empty() || !node->output()->type()->cast<c10::ListType>()) continue;
    passes::spellOutList(node->output());
    node->destroy();
  }
  for (Node* node : graph::allNodes(*graph->block())) {
    bool isLive = false;
    for (const at::Tensor& tensor : graph::tensorsIn(*node)) {
      if (!live_.contains(tensor.unsafeGetTensorImpl())) {
        if (watched_.emplace_back(tensor, holders).isWatchable()) continue;
        watched_.pop_back();
      }
      isLive = true;
    }
    if (!isLive) continue;
    liveValues_.push_back(torch::jit::toIValue(node->output()).value());
    graph::replaceNode(node, {graph->addInput()->setType(c10::unshapedType(node->output()->type()))});
  }
  return graph;
}

bool Variant::isUpToDate() {
  if (!WatchedConstant::areUnchanged(watched_)) return false;
  credit_.earn();
  return true;
}

std::optional<Variant::Tensors> Variant::catchUp() {
  const std::scoped_lock lock(compiling_);
  const bool mayRepack = credit_.isEnough();
  bool hasRepacked = false;
  for (WatchedConstant& constant : watched_) {
    if (constant.isUnchanged()) continue;
    const c10::TensorImpl* tensor = constant.tensor().unsafeGetTensorImpl();
    if (mayRepack && !folded_.contains(tensor) && constant.catchUp()) {
      hasRepacked = true;
    } else {
      live_.insert(tensor);
      isOutdated_ = true;
    }
  }
  if (hasRepacked) credit_.spend();
  return isOutdated_ ? std::optional(live_) : std::nullopt;
}

Outcome Variant::run(torch::jit::Stack& stack, const config::Config& config) {
  for (const c10::IValue& constant : liveValues_) stack.push_back(constant);
  auto restore = c10::make_scope_exit([&, size = stack.size() - liveValues_.size()] { stack.resize(size); });
  const Outcome outcome = runPlan(stack, config);
  if (outcome == Outcome::Ran) restore.release();
  return outcome;
}

Outcome Variant::runPlan(torch::jit::Stack& stack, const config::Config& config) {
  const at::ArrayRef<c10::IValue> inputs = torch::jit::last(stack, signatures_.inputCount());
  Signature signature;
  if (!signatures_.build(inputs, signature)) return Outcome::Missed;
  PlanCache::BoundPtr bound = plans_.find(signature);
  if (bound == nullptr) {
    if (plans_.isFull()) return Outcome::TooManyPlans;
    if (!config.isStrict && !config.isInBackground && !plans_.isEmpty() && !region_.budget->isLeft())
      return Outcome::Missed;
    requestPlan(inputs, config);
    bound = plans_.find(signature);
    if (bound == nullptr) return Outcome::Missed;
  }
  PlanCache::Entry& entry = *bound->entry;
  if (entry.plan == nullptr) return entry.outcome;
  if (entry.isSlower && !config.isStrict) return Outcome::Refused;

  const torch::jit::Stack trialInputs =
      !config.isStrict && entry.net.isTrialDue() && mayRunUnseen() ? inputs.vec() : torch::jit::Stack();
  const Outcome outcome = entry.plan->run(bound->binding, stack);
  if (outcome == Outcome::Missed && !entry.plan->canPackParameters(inputs)) {
    entry.isRetired = true;
    return runPlan(stack, config);
  }
  if (outcome == Outcome::Ran && !trialInputs.empty() && losesTrial(*bound, trialInputs))
    entry.isSlower = true;
  return outcome;
}

/// Where a plan has served the call, the original nodes have no effects but their writes.
bool Variant::losesTrial(const PlanCache::Bound& bound, torch::jit::Stack inputs) const {
  const auto timePlan = [&] {
    torch::jit::Stack stack = inputs;
    return secondsOf([&] { bound.entry->plan->run(bound.binding, stack); });
  };
  const auto timeOriginal = [&] {
    torch::jit::Stack stack(inputs.begin(), inputs.end() - std::ssize(liveValues_));
    return secondsOf([&] { torch::jit::InterpreterState(region_.original).run(stack); });
  };
  try {
    inputs = withOwnState(inputs, region_.changed);
    return bound.entry->net.losesTrial(timePlan, timeOriginal);
  } catch (const std::exception&) {  // They need more memory than the plan does.
    return false;
  }
}

std::string Variant::causeOfMiss(torch::jit::Stack inputs) const {
  inputs.insert(inputs.end(), liveValues_.begin(), liveValues_.end());
  Signature signature;
  if (!signatures_.build(inputs, signature))
    return "a tensor wants a gradient or is not a plain one on the CPU, or a number is out of range";
  const PlanCache::BoundPtr bound = plans_.find(signature);
  if (bound == nullptr)
    return plans_.isFull() ? "the region has as many plans as it may" : "the plan is not compiled yet";
  if (bound->entry->plan == nullptr) return bound->entry->refusal;
  return bound->entry->isSlower
             ? "the plan was slower than the original nodes, and was dropped"
             : "a kernel met a bad index, a division by zero or a value out of range, or an operator raised";
}

void Variant::requestPlan(at::ArrayRef<c10::IValue> inputs, const config::Config& config) {
  Worker& worker = Worker::instance();
  if (config.isInBackground && worker.hasJobOf(this)) return;
  try {
    cpu::requireHeadroom();
    const auto job = [this, &config, example = exampleOf(inputs)] { compile(example, config); };
    if (!config.isInBackground || !worker.submit(this, job)) worker.compileHere(job);
  } catch (const std::bad_alloc& failure) {  // A later call tries again.
    static std::atomic_flag hasWarned;
    if (config.isStrict || !hasWarned.test_and_set()) reportFailure(failure, config);
  }
}

Example Variant::exampleOf(at::ArrayRef<c10::IValue> inputs) const {
  std::set<size_t> packed;
  const bool mayPack = plans_.retiredCount() < kMaxRetired;
  for (const size_t position : region_.parameters) {
    if (mayPack && inputs[position].isTensor() && mayPackParameter(inputs[position].toTensor()))
      packed.insert(position);
  }
  return {signatures_, inputs, region_.parameters, std::move(packed)};
}

bool Variant::needsPlan(const Signature& signature) const {
  return !isOutdated_ && !plans_.isFull() && plans_.find(signature) == nullptr &&
         isCurrent(signature.front()) && WatchedConstant::areUnchanged(watched_);
}

void Variant::noteCopies(const Plan& plan) {
  Tensors copied;
  for (const at::Tensor& constant : plan.packedConstants()) copied.insert(constant.unsafeGetTensorImpl());
  for (const at::Tensor& constant : plan.foldedConstants()) folded_.insert(constant.unsafeGetTensorImpl());
  for (WatchedConstant& constant : watched_) {
    const c10::TensorImpl* tensor = constant.tensor().unsafeGetTensorImpl();
    if (copied.contains(tensor) || folded_.contains(tensor)) constant.noteCopy();
  }
}

void Variant::addPlan(const Example& example, const config::Config& config) {
  const Signature& signature = example.signature();
  Planner planner(*graph_, plans_, example, config);
  if (planner.wantsCorner()) plans_.judgeCorners(signature, [&] { return planner.outputLayout(); });
  if (!needsPlan(signature)) return;
  if (region_.maySplit != graph::MaySplit::Never && planner.isFamilyFull())
    return plans_.refuse(signature, Outcome::TooManyPlans, "the region has as many plans as it may");
  auto plan = std::make_unique<const Plan>(*graph_, planner.lower(), config);
  ++(plan->isFromDisk() ? counters().cacheHits : counters().plansCompiled);
  noteCopies(*plan);
  if (needsPlan(signature)) plans_.add(signature, example.family(), std::move(plan));
}

void Variant::compile(const Example& example, const config::Config& config) {
  const std::scoped_lock lock(compiling_);
  const Signature& signature = example.signature();
  if (!needsPlan(signature)) return;
  const bool isFirst = plans_.isEmpty();
  const double seconds = secondsOf([&] {
    try {
      addPlan(example, config);
    } catch (const graph::ModesChanged&) {  // NOLINT(bugprone-empty-catch)
    } catch (const Unsupported& reason) {
      diagnostics::PassLog(&config).list("graphs", "a region is left to ATen",
                                         [&] { return c10::str(reason.what(), '\n'); });
      plans_.refuse(signature, Outcome::Refused, reason.what());
    } catch (const std::exception& failure) {
      if (!config.isStrict || config.isInBackground)  // Otherwise every call is to raise.
        plans_.refuse(signature, Outcome::Refused, "compiling failed: " + c10::GetExceptionString(failure));
      reportFailure(failure, config);
    }
  });
  counters().compileSeconds += seconds;
  if (!isFirst) region_.budget->spend(seconds);
}

}  // namespace torchgraft::runtime
