#pragma once

#include "csrc/graph/node_kinds.h"
#include "csrc/runtime/compile_budget.h"
#include "csrc/runtime/example.h"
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

  Outcome run(torch::jit::Stack& stack, const config::Config& config);
  std::string causeOfMiss(torch::jit::Stack inputs) const;

 private:
  /// After so many plans have lost a packed parameter, later ones pack none.
  static constexpr size_t kMaxRetired = 4;

  std::shared_ptr<torch::jit::Graph> takeConstants(torch::jit::Graph& region, StorageHolders& holders);
  Outcome runPlan(torch::jit::Stack& stack, const config::Config& config);
  /// Of a plan that has just served a call with these inputs.
  bool losesTrial(const PlanCache::Bound& bound, torch::jit::Stack inputs) const;
  /// Compiles, or has the worker compile.
  void requestPlan(at::ArrayRef<c10::IValue> inputs, const config::Config& config);
  Example exampleOf(at::ArrayRef<c10::IValue> inputs) const;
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
  PlanCache plans_;
  RepackingCredit credit_;

  std::mutex compiling_;  ///< Guards these two:
  Tensors folded_;        ///< The constants from which a plan has computed others.
  bool isOutdated_ = false;
};

}  // namespace torchgraft::runtime
