#pragma once

#include <list>

#include "csrc/diagnostics/recording.h"
#include "csrc/runtime/overrides.h"
#include "csrc/runtime/variant.h"

namespace torchgraft::runtime {

/// What a Region node does: it runs a plan that serves the call, or else its original nodes.
///
/// A plan has to predict the types that its calls to ATen give, not every write or loop can be lowered, and
/// some operators need a plan for each size. Where that fails, the region is split for good into smaller
/// regions between those nodes.
class Region : public std::enable_shared_from_this<Region> {
 public:
  explicit Region(const torch::jit::Node& node);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  void run(torch::jit::Stack& stack);

 private:
  /// In the last of these, every constant is live.
  static constexpr size_t kMaxVariants = 5;

  /// If it returns false, the stack is as it was.
  bool runCompiled(torch::jit::Stack& stack);
  void runOriginal(torch::jit::Stack& stack) const;
  std::string causeOfMiss(const torch::jit::Stack& stack);
  void runRecorded(torch::jit::Stack& stack, diagnostics::Recording& recording);
  /// One whose plans hold for the constants as they are now.
  Variant& currentVariant();
  /// The nodes with smaller regions among them, once they are needed.
  struct Split {
    std::optional<torch::jit::Code> code;
    std::atomic<bool> isMade = false;
  };
  /// Serves the call with a plan, or returns the split that is to.
  Split* runPlan(torch::jit::Stack& stack, const config::Config& config, Outcome& outcome);
  Split* make(Split& split, passes::SplitAt where, const config::Config& config);

  std::shared_ptr<torch::jit::Graph> profiled_;  ///< With the types of the profile. Null unless it may split.
  RegionFacts facts_;

  bool isQuantized_;
  bool usesObserved_;
  OverrideWatch overrides_;

  std::mutex changing_;          ///< Guards these three:
  std::list<Variant> variants_;  ///< Other threads may still be running an earlier one.
  Split split_;
  Split splitForGradients_;  ///< Calls that want none keep the whole region.
  std::atomic<Variant*> newest_;
};

}  // namespace torchgraft::runtime
