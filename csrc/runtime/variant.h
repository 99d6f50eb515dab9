#pragma once

#include "csrc/graph/node_kinds.h"
#include "csrc/runtime/compile_budget.h"
#include "csrc/runtime/example.h"
#include "csrc/runtime/habit.h"
#include "csrc/runtime/plan_cache.h"
#include "csrc/runtime/watched_constant.h"

namespace torchgraft::runtime {

/// What all the variants of a region have in common.
struct RegionFacts {
  std::shared_ptr<torch::jit::Graph> graph;
  torch::jit::Code original;
  std::set<size_t> parameters;  ///< The inputs that are those of a module.
  std::set<size_t> changed;     ///< The inputs that it may write to.
  graph::MaySplit maySplit;
  std::shared_ptr<CompileBudget> budget;
};

/// A region's plans, for one choice of which constants they may rely on. The other constants are *live*:
/// they are passed after the region's inputs, and are treated as those are.
class Variant {
 public:
  using Tensors = std::unordered_set<const c10::TensorImpl*>;

  /// Those of the constants that cannot be watched become live, as do those in `live`.
  Variant(const RegionFacts& region, Tensors live, StorageHolders& holders);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  ~Variant();

  /// Whether no constant that the plans rely on has changed. If so, the call counts towards a repacking.
  bool isUpToDate();

  /// Repacks what was written. If that is not enough, returns the live constants of the variant that must
  /// take over.
  std::optional<Tensors> catchUp();

  /// Whether autograd would record the call whose inputs are on top of the stack.
  bool wantsGradient(const torch::jit::Stack& stack) const;
  Outcome run(torch::jit::Stack& stack, const config::Config& config);
  /// As one node of autograd's, which keeps the variant's `owner` alive.
  Outcome runForAutograd(torch::jit::Stack& stack, const config::Config& config,
                         const std::shared_ptr<void>& owner);

  struct Found {
    Outcome outcome = Outcome::Missed;  ///< Why there is no plan.
    PlanCache::BoundPtr bound = nullptr;
    const char* cause = "the plan is not compiled yet";
  };
  /// Compiles if it has to. From here on, `inputs` end with the live constants.
  Found findPlan(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose, const config::Config& config);
  /// After a miss: whether the plan has lost a packed parameter, and another may do.
  static bool retires(PlanCache::Entry& entry, at::ArrayRef<c10::IValue> inputs);
  /// See passes::referenceGraph.
  torch::jit::Code reference(at::ArrayRef<c10::IValue> inputs) const;

  bool hasPlan() const { return !plans_.examples().empty(); }
  Habit& habit() { return habit_; }
  const SignatureBuilder& signatures() const { return signatures_; }
  /// Whether the input is a parameter or a constant, and so is not expected to change soon.
  bool isWeight(size_t position) const {
    return region_.parameters.contains(position) || position >= signatures_.inputCount() - liveValues_.size();
  }
  /// It rises when an operator writes to a constant.
  uint64_t versionOfConstants() const;
  std::string causeOfMiss(torch::jit::Stack inputs) const;

 private:
  /// After so many plans have lost a packed parameter, later ones pack none.
  static constexpr size_t kMaxRetired = 4;

  std::shared_ptr<torch::jit::Graph> takeConstants(torch::jit::Graph& region, StorageHolders& holders);
  /// With an `owner`, for autograd.
  Outcome runWithConstants(torch::jit::Stack& stack, const config::Config& config,
                           const std::shared_ptr<void>& owner);
  Outcome runPlan(torch::jit::Stack& stack, const config::Config& config, const std::shared_ptr<void>& owner);
  /// Of a plan that has just served a call with these inputs.
  bool losesTrial(const PlanCache::Bound& bound, torch::jit::Stack inputs) const;
  /// Compiles, or has the worker compile.
  void requestPlan(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose, const config::Config& config);
  Example exampleOf(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose) const;
  bool needsPlan(const Signature& signature) const;
  void noteCopies(const Plan& plan);
  /// Unless another thread has done so meanwhile.
  void compile(const Example& example, const config::Config& config);
  void addPlan(const Example& example, const config::Config& config);

  const RegionFacts& region_;
  Tensors live_;
  torch::jit::Stack liveValues_;
  std::vector<WatchedConstant> watched_;
  std::shared_ptr<torch::jit::Graph> graph_;
  SignatureBuilder signatures_;
  Habit habit_;
  PlanCache plans_;
  RepackingCredit credit_;
  std::atomic<bool> hasBackward_ = false;

  std::mutex compiling_;  ///< Guards these two:
  Tensors folded_;        ///< The constants from which a plan has computed others.
  bool isOutdated_ = false;
};

}  // namespace torchgraft::runtime
