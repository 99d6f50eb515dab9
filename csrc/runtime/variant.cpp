#include "csrc/runtime/variant.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/cpu/llvm/headroom.h"
#include "csrc/diagnostics/counters.h"
#include "csrc/diagnostics/pass_log.h"
#include "csrc/diagnostics/report.h"
#include "csrc/graph/counting_weight.h"
#include "csrc/graph/edit.h"
#include "csrc/runtime/backward_node.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/packed_parameter.h"
#include "csrc/runtime/planner.h"
#include "csrc/runtime/process_state.h"
#include "csrc/runtime/state.h"
#include "csrc/runtime/thread_pool.h"
#include "csrc/runtime/worker.h"
#include "passes/region/containers.h"

namespace torchgraft::runtime {

using diagnostics::counters;
using diagnostics::reportFailure;
using torch::jit::Graph;
using torch::jit::Node;

namespace {

constexpr const char* kNotPlain = "a tensor is not a plain one on the CPU, or a number is out of range";
constexpr const char* kTooManyPlans = "the region has as many plans as it may";
constexpr const char* kSlower = "the plan was slower than the original nodes, and was dropped";

/// Its plans may have taken Winograd's transform.
bool hasComeToCount(const at::Tensor& constant) {
  return constant.scalar_type() == at::kFloat && constant.dim() == 4 &&
         constant.sizes().slice(2).equals({3, 3}) && graph::countsPixels(constant);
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
    if (mayRepack && !folded_.contains(tensor) && !hasComeToCount(constant.tensor()) && constant.catchUp()) {
      hasRepacked = true;
    } else {
      live_.insert(tensor);
      isOutdated_ = true;
    }
  }
  if (hasRepacked) credit_.spend();
  return isOutdated_ ? std::optional(live_) : std::nullopt;
}

bool Variant::wantsGradient(const torch::jit::Stack& stack) const {
  const auto requiresGrad = [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().requires_grad();
  };
  return c10::GradMode::is_enabled() &&
         (std::ranges::any_of(torch::jit::last(stack, signatures_.inputCount() - liveValues_.size()),
                              requiresGrad) ||
          std::ranges::any_of(liveValues_, requiresGrad));
}

Outcome Variant::run(torch::jit::Stack& stack, const config::Config& config) {
  return runWithConstants(stack, config, nullptr);
}

Outcome Variant::runForAutograd(torch::jit::Stack& stack, const config::Config& config,
                                const std::shared_ptr<void>& owner) {
  if (!mayRecordAsOne(torch::jit::last(stack, signatures_.inputCount() - liveValues_.size())) ||
      habit_.isPaused())
    return Outcome::Missed;
  const Outcome outcome = runWithConstants(stack, config, owner);
  if (outcome == Outcome::Refused) habit_.noteRefusal();
  return outcome;
}

Outcome Variant::runWithConstants(torch::jit::Stack& stack, const config::Config& config,
                                  const std::shared_ptr<void>& owner) {
  for (const c10::IValue& constant : liveValues_) stack.push_back(constant);
  auto restore = c10::make_scope_exit([&, size = stack.size() - liveValues_.size()] { stack.resize(size); });
  const Outcome outcome = runPlan(stack, config, owner);
  if (outcome == Outcome::Ran) restore.release();
  return outcome;
}

Variant::Found Variant::findPlan(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose,
                                 const config::Config& config) {
  const c10::AutoGradMode noGradients(false);
  Signature signature;
  if (!signatures_.build(inputs, purpose, signature)) return {.cause = kNotPlain};
  PlanCache::BoundPtr bound = plans_.find(signature);
  if (bound == nullptr) {
    if (plans_.isFull()) return {Outcome::TooManyPlans, nullptr, kTooManyPlans};
    const bool isFirst = plans_.isEmpty() || (purpose.request != nullptr && !hasBackward_.exchange(true));
    if (!config.isStrict && !config.isInBackground && !isFirst && !region_.budget->isLeft()) return {};
    requestPlan(inputs, purpose, config);
    bound = plans_.find(signature);
    if (bound == nullptr) return {};
  }
  const PlanCache::Entry& entry = *bound->entry;
  if (entry.plan == nullptr) return {entry.outcome, nullptr, entry.refusal.c_str()};
  if (entry.isSlower && !config.isStrict) return {Outcome::Refused, nullptr, kSlower};
  return {Outcome::Ran, std::move(bound)};
}

bool Variant::retires(PlanCache::Entry& entry, at::ArrayRef<c10::IValue> inputs) {
  if (entry.plan->canPackParameters(inputs)) return false;
  entry.isRetired = true;
  return true;
}

Outcome Variant::runPlan(torch::jit::Stack& stack, const config::Config& config,
                         const std::shared_ptr<void>& owner) {
  const at::ArrayRef<c10::IValue> inputs = torch::jit::last(stack, signatures_.inputCount());
  const Purpose purpose{owner != nullptr, owner != nullptr ? habit_.expected() : nullptr};
  const auto [obstacle, bound, cause] = findPlan(inputs, purpose, config);
  if (bound == nullptr) return obstacle;
  PlanCache::Entry& entry = *bound->entry;

  // A plan with a backward is on trial there.
  const bool isOnTrial =
      !config.isStrict && purpose.request == nullptr && entry.net.isTrialDue() && mayRunUnseen();
  const torch::jit::Stack trialInputs = isOnTrial ? inputs.vec() : torch::jit::Stack();
  const Outcome outcome = owner != nullptr ? runAsOneNode({owner, this}, bound, purpose.request, stack)
                                           : entry.plan->run(bound->binding, stack);
  if (outcome == Outcome::Missed && retires(entry, inputs)) return runPlan(stack, config, owner);
  if (outcome == Outcome::Ran && !trialInputs.empty() && losesTrial(*bound, trialInputs))
    entry.isSlower = true;
  return outcome;
}

torch::jit::Code Variant::reference(at::ArrayRef<c10::IValue> inputs) const {
  std::shared_ptr<Graph> graph;
  Worker::instance().runHere([&] {
    const NoTrapsWhileCompiling noTraps;
    graph = passes::referenceGraph(
        Example(signatures_, inputs, {}, {}, {.recordsGradients = true}).bindTo(*graph_));
  });
  return torch::jit::Code(graph, "torchgraft_reference");
}

uint64_t Variant::versionOfConstants() const {
  uint64_t sum = 0;
  for (const WatchedConstant& constant : watched_)
    sum += constant.tensor().is_inference() ? 0 : constant.tensor()._version();
  return sum;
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
  const bool isRecorded = wantsGradient(inputs);
  if (isRecorded && !mayRecordAsOne(inputs))
    return "anomaly mode or hooks for saved tensors are on, or an inference tensor meets gradients";
  if (isRecorded && habit_.hasPaused())
    return "its backward keeps needing the original nodes, as a double backward does";
  inputs.insert(inputs.end(), liveValues_.begin(), liveValues_.end());
  const c10::AutoGradMode noGradients(false);
  Signature signature;
  if (!signatures_.build(inputs, {isRecorded, isRecorded ? habit_.expected() : nullptr}, signature))
    return kNotPlain;
  const PlanCache::BoundPtr bound = plans_.find(signature);
  if (bound == nullptr) return plans_.isFull() ? kTooManyPlans : "the plan is not compiled yet";
  if (bound->entry->plan == nullptr) return bound->entry->refusal;
  return bound->entry->isSlower
             ? kSlower
             : "a kernel met a bad index, a division by zero or a value out of range, or an operator raised";
}

void Variant::requestPlan(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose,
                          const config::Config& config) {
  Worker& worker = Worker::instance();
  if (config.isInBackground && worker.hasJobOf(this)) return;
  try {
    cpu::requireHeadroom();
    const auto job = [this, &config, example = exampleOf(inputs, purpose)] { compile(example, config); };
    if (!config.isInBackground || !worker.submit(this, job)) worker.compileHere(job);
  } catch (const std::bad_alloc& failure) {  // A later call tries again.
    static std::atomic_flag hasWarned;
    if (config.isStrict || !hasWarned.test_and_set()) reportFailure(failure, config);
  }
}

Example Variant::exampleOf(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose) const {
  std::set<size_t> packed;
  const bool mayPack = plans_.retiredCount() < kMaxRetired;
  for (const size_t position : region_.parameters) {
    // One whose gradient is wanted is about to change.
    const bool isTrained = purpose.request != nullptr && purpose.request->wanted.contains(position);
    if (mayPack && !isTrained && inputs[position].isTensor() && mayPackParameter(inputs[position].toTensor()))
      packed.insert(position);
  }
  return {signatures_, inputs, region_.parameters, std::move(packed), purpose};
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
    return plans_.refuse(signature, Outcome::TooManyPlans, kTooManyPlans);
  auto plan = std::make_unique<const Plan>(*graph_, planner.lower(), config);
  ++(plan->isFromDisk() ? counters().cacheHits : counters().plansCompiled);
  diagnostics::reportPlan(*graph_);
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
