#include "csrc/runtime/backward_node.h"

#include <ATen/EmptyTensor.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/zeros_like.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "csrc/diagnostics/counters.h"
#include "csrc/diagnostics/recording.h"
#include "csrc/diagnostics/report.h"
#include "csrc/graph/plain.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/guards.h"
#include "csrc/runtime/kept_inputs.h"
#include "csrc/runtime/reference_backward.h"
#include "csrc/runtime/result_groups.h"
#include "csrc/runtime/variant.h"

namespace torchgraft::runtime {
namespace {

using ops::GradientRequest;
using Precedent = PlanCache::Precedent;
using Tensors = std::vector<at::Tensor>;

constexpr const char* kInputIsLost =
    "one of the variables needed for gradient computation has been modified by an inplace operation: a "
    "weight or the "
    "shape of an input of a region that torchgraft has compiled";

at::Tensor inLayoutOf(const TensorSpec& spec, const at::Tensor& gradient) {
  for (int64_t dim = 0; dim < spec.rank(); ++dim) {
    if (spec.sizes[dim] > 1 && gradient.stride(dim) != spec.strides[dim])
      return at::Tensor(at::detail::empty_strided_cpu(spec.sizes, spec.strides, spec.dtype)).copy_(gradient);
  }
  return gradient;
}

torch::autograd::edge_list edgesOf(at::ArrayRef<c10::IValue> inputs, const std::vector<ResultGroup>& groups) {
  torch::autograd::edge_list edges(inputs.size());
  for (const ResultGroup& group : groups) {
    for (const size_t i : group.inputs) edges[i] = torch::autograd::impl::gradient_edge(inputs[i].toTensor());
  }
  return edges;
}

/// ATen's own forward shows them, once for each plan.
const std::vector<ResultGroup>& groupsOf(PlanCache::Entry& entry, const Variant& variant,
                                         at::ArrayRef<c10::IValue> inputs) {
  if (entry.groups.isEmpty()) {
    const at::DisableRecordFunctionGuard unseen;
    auto groups = std::make_unique<std::vector<ResultGroup>>(
        ReferenceBackward(variant.reference(inputs), inputs.vec()).groups());
    const std::scoped_lock lock(entry.adding);
    if (entry.groups.isEmpty()) entry.groups.add(std::move(groups));
  }
  return entry.groups.all().front();
}

/// Compiled code computes the values. All else is as ATen's own backward has it: which gradients are None,
/// and whether a write since the forward is an error. So that runs first, once for each plan and each set of
/// such writes.
class RegionBackward final : public torch::autograd::Node {
 public:
  RegionBackward(std::shared_ptr<Variant> variant, at::ArrayRef<c10::IValue> inputs,
                 const std::vector<ResultGroup>& groups)
      : Node(edgesOf(inputs, groups)),
        groups_(&groups),
        variant_(std::move(variant)),
        versionOfConstants_(variant_->versionOfConstants()),
        kept_(std::in_place, inputs, *variant_),
        recording_(diagnostics::Recording::current()),
        step_(recording_ != nullptr ? recording_->runningStep() : std::nullopt) {}
  RegionBackward(const RegionBackward&) = delete;
  RegionBackward& operator=(const RegionBackward&) = delete;
  ~RegionBackward() override {
    if (!hasRun_) variant_->habit().noteNoBackward();
  }

  void keep(PlanCache::BoundPtr bound, const GradientRequest* request, Plan::Computed& computed) {
    forward_ = {std::move(bound), request, std::move(computed.saved)};
    for (const at::Tensor& result : computed.results)
      results_.emplace_back(result.unsafeGetTensorImpl()->version_counter(), result._version());
  }

  std::string name() const override { return "TorchgraftRegionBackward"; }

  /// ATen frees only the nodes that it has passed, so the others can still be differentiated.
  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    forward_ = {};
    if (!mayRunAgain_) kept_.reset();
  }

 private:
  /// A run of a plan's forward, and what it has saved for the request.
  struct Forward {
    PlanCache::BoundPtr bound;
    const GradientRequest* request = nullptr;
    c10::DataPtr saved;
  };

  Tensors apply(Tensors&& given) override {
    const std::scoped_lock lock(mutex_);
    if (!step_ || recording_ != diagnostics::Recording::current()) return differentiate(given);
    Tensors gradients;
    recording_->runBackward(*step_, [&] { gradients = differentiate(given); });
    return gradients;
  }

  /// Notes why the compiled backward does not run.
  std::nullopt_t miss(const char* cause) const {
    if (step_ && recording_ == diagnostics::Recording::current()) recording_->noteMiss(cause);
    if (diagnostics::isReporting())
      diagnostics::report(diagnostics::Finding::Fallback, c10::str("a backward: ", cause));
    return std::nullopt;
  }

  /// For each input, whether one of these gradients can go there.
  std::vector<bool> reachOf(const Tensors& given) const {
    std::vector<bool> isReached(num_outputs());
    for (const ResultGroup& group : *groups_) {
      if (std::ranges::none_of(group.results, [&](size_t i) { return given[i].defined(); })) continue;
      for (const size_t i : group.inputs) isReached[i] = true;
    }
    return isReached;
  }

  Tensors differentiate(const Tensors& given) {
    TORCH_CHECK(kept_, torch::autograd::ERR_BACKWARD_TWICE);
    GradientRequest request;
    bool isPartial = false;
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].defined()) request.given.insert(i);
      isPartial = isPartial || (!given[i].defined() && !input_metadata(i).was_default_constructed());
    }
    const std::vector<bool> isReached = reachOf(given);
    for (size_t i = 0; i < num_outputs(); ++i) {
      if (isReached[i] && task_should_compute_output(i)) request.wanted.insert(i);
      isPartial = isPartial || request.wanted.contains(i) != should_compute_output(i);
    }
    hasRun_ = true;
    mayRunAgain_ = true;
    if (request.given.empty() || request.wanted.empty()) return Tensors(num_outputs());

    KeptInputs::Now now = kept_->now();
    for (const auto& [counter, version] : results_)
      now.changed.push_back(counter.current_version() != version);
    // An optimizer may have stepped on the weights of other results.
    const auto matters = [&](size_t input) { return isReached[input] || !should_compute_output(input); };
    const bool isIntact =
        std::ranges::none_of(now.lost, matters) && variant_->versionOfConstants() == versionOfConstants_;
    std::optional<Tensors> gradients =
        isIntact && passed_.empty() ? runCompiled(request, given, now)
                                    : miss("the graph has been freed in part, or a weight was written to");
    if (!gradients) {
      ++diagnostics::counters().fallbackCalls;
      variant_->habit().noteFallback();
      gradients = runReference(request, given, now);
      TORCH_CHECK(isIntact, kInputIsLost);
    }
    mayRunAgain_ = mayRunAgain_ || isPartial;
    if (!torch::autograd::get_current_graph_task_keep_graph()) passed_.push_back(std::move(request));
    return std::move(*gradients);
  }

  Tensors runReference(const GradientRequest& request, const Tensors& given,
                       const KeptInputs::Now& now) const {
    const bool createsGraph = c10::GradMode::is_enabled();
    const ReferenceBackward reference(variant_->reference(now.inputs), now.inputs,
                                      createsGraph ? &next_edges() : nullptr);
    for (const GradientRequest& earlier : passed_)
      reference.run(earlier, Tensors(given.size()), /*keepsGraph=*/false);
    reference.noteWrites(now.changed);
    return reference.run(request, given, /*keepsGraph=*/createsGraph);
  }

  /// Null if the gradients are for ATen to compute.
  std::optional<Tensors> runCompiled(const GradientRequest& asked, const Tensors& given,
                                     const KeptInputs::Now& now) {
    const config::Config* config = config::current();
    const auto isPlain = [](const at::Tensor& gradient) {
      return !gradient.defined() || graph::isPlain(gradient);
    };
    if (c10::GradMode::is_enabled()) return miss("the gradients are to be differentiated again");
    if (const char* obstacle = whyNotEligible()) return miss(obstacle);
    if (graph::isAutocastOn()) return miss("autocast is on");
    if (config == nullptr || hostTraps() || torch::autograd::AnomalyMode::is_enabled() ||
        !std::ranges::all_of(given, isPlain))
      return miss("anomaly mode or traps are on, or a gradient is not a plain tensor");
    const GradientRequest* request = variant_->habit().noteBackward(asked);
    if (request == nullptr) return miss("too many different sets of gradients have been asked for");
    if (const char* obstacle =
            request != forward_.request ? runForward(*request, now.inputs, *config) : nullptr)
      return miss(obstacle);
    PlanCache::Entry& entry = *forward_.bound->entry;
    const Precedent* precedent = precedentFor(entry, given, now);
    if (precedent == nullptr)
      return miss("a gradient is sparse, or the inputs are written to in too many ways");

    Tensors seeds;
    for (const size_t i : request->given)
      seeds.push_back(inLayoutOf(forward_.bound->binding.results[i], given[i]));
    Tensors gradients(num_outputs());
    if (entry.plan->computeGradients(forward_.bound->binding, now.inputs, forward_.saved, seeds, gradients) !=
        Outcome::Ran) {
      Variant::retires(entry, now.inputs);
      return miss("a gradient is not finite");
    }
    for (const size_t i : request->wanted) {
      if (!precedent->hasGradient[i]) gradients[i].reset();
      if (precedent->hasGradient[i] && !gradients[i].defined())
        gradients[i] = at::zeros_like(now.inputs[i].toTensor());
    }
    if (!config->isStrict && entry.net.isTrialDue() && mayRunUnseen() && losesTrial(given, seeds, now.inputs))
      entry.isSlower = true;
    ++diagnostics::counters().compiledCalls;
    variant_->habit().noteCompiled();
    mayRunAgain_ = precedent->isRepeatable;
    return gradients;
  }

  /// For a backward that the forward did not expect. Returns why it cannot, or null.
  const char* runForward(const GradientRequest& request, at::ArrayRef<c10::IValue> inputs,
                         const config::Config& config) {
    auto [obstacle, bound, cause] = variant_->findPlan(inputs, {true, &request}, config);
    if (obstacle == Outcome::Refused) variant_->habit().noteRefusal();
    if (bound == nullptr) return cause;
    Plan::Computed computed;
    if (bound->entry->plan->compute(bound->binding, inputs, computed) != Outcome::Ran)
      return Variant::retires(*bound->entry, inputs) ? runForward(request, inputs, config)
                                                     : "a kernel has bailed out";
    forward_ = {std::move(bound), &request, std::move(computed.saved)};
    return nullptr;
  }

  /// Raises if ATen does. Null if its gradients are not plain tensors.
  const Precedent* precedentFor(PlanCache::Entry& entry, const Tensors& given,
                                const KeptInputs::Now& now) const {
    for (const Precedent& known : entry.precedents.all()) {
      if (known.changed == now.changed) return &known;
    }
    auto precedent = std::make_unique<Precedent>(now.changed);
    const ReferenceBackward reference(variant_->reference(now.inputs), now.inputs);
    reference.noteWrites(now.changed);
    for (const at::Tensor& gradient : reference.run(*forward_.request, given, /*keepsGraph=*/false)) {
      if (gradient.defined() && !graph::isPlain(gradient)) return nullptr;
      precedent->hasGradient.push_back(gradient.defined());
    }
    try {
      reference.run(*forward_.request, given, /*keepsGraph=*/false);
      precedent->isRepeatable = true;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): PyTorch 2.7 throws two kinds.
    }
    const std::scoped_lock lock(entry.adding);
    return entry.precedents.isFull() ? nullptr : &entry.precedents.add(std::move(precedent));
  }

  /// Times a forward and a backward together.
  bool losesTrial(const Tensors& given, const Tensors& seeds, const torch::jit::Stack& inputs) const {
    const PlanCache::Bound& bound = *forward_.bound;
    const auto runPlan = [&] {
      Plan::Computed computed;
      Tensors gradients(inputs.size());
      if (bound.entry->plan->compute(bound.binding, inputs, computed) == Outcome::Ran)
        bound.entry->plan->computeGradients(bound.binding, inputs, computed.saved, seeds, gradients);
    };
    try {
      const torch::jit::Code code = variant_->reference(inputs);
      const auto runAten = [&] {
        ReferenceBackward(code, inputs).run(*forward_.request, given, /*keepsGraph=*/false);
      };
      return bound.entry->net.losesTrial([&] { return secondsOf(runPlan); },
                                         [&] { return secondsOf(runAten); });
    } catch (const std::exception&) {  // ATen needs more memory than the plan does.
      return false;
    }
  }

  const std::vector<ResultGroup>* groups_;  ///< The variant owns them.
  std::shared_ptr<Variant> variant_;
  uint64_t versionOfConstants_;
  std::optional<KeptInputs> kept_;
  diagnostics::Recording* recording_;  ///< That of the forward. It may be gone.
  std::optional<size_t> step_;
  std::vector<std::pair<c10::VariableVersion, uint32_t>>
      results_;  ///< With their versions after the forward.
  Forward forward_;
  std::vector<GradientRequest> passed_;  ///< Earlier calls that did not retain the graph.
  bool hasRun_ = false;
  bool mayRunAgain_ = false;
};

}  // namespace

bool mayRecordAsOne(at::ArrayRef<c10::IValue> inputs) {
  const auto isInference = [](const c10::IValue& input) {
    return input.isTensor() && input.toTensor().is_inference();
  };
  return !torch::autograd::AnomalyMode::is_enabled() && !at::SavedTensorDefaultHooks::get_hooks() &&
         !c10::InferenceMode::is_enabled() && std::ranges::none_of(inputs, isInference);
}

Outcome runAsOneNode(const std::shared_ptr<Variant>& variant, const PlanCache::BoundPtr& bound,
                     const GradientRequest* request, torch::jit::Stack& stack) {
  const at::ArrayRef<c10::IValue> inputs = torch::jit::last(stack, variant->signatures().inputCount());
  const Plan& plan = *bound->entry->plan;
  Plan::Computed computed;
  {
    const c10::AutoGradMode noGradients(false);
    if (const Outcome outcome = plan.compute(bound->binding, inputs, computed); outcome != Outcome::Ran)
      return outcome;
  }
  const std::vector<ResultGroup>& groups = groupsOf(*bound->entry, *variant, inputs);
  if (!groups.empty()) {
    const auto node = makeNode<RegionBackward>(variant, inputs, groups);
    node->keep(bound, request, computed);
    setHistories(node, groups, computed.results);
  }
  plan.finish(bound->binding, computed.results, stack);
  return Outcome::Ran;
}

}  // namespace torchgraft::runtime
