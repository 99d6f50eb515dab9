#pragma once

#include <atomic>
#include <functional>

namespace torchgraft::runtime {

/// Whether operators can run once more without a profiler or a trap showing it.
bool mayRunUnseen();

/// Now and then times a plan against the original nodes, and finds out if it is clearly slower.
class SafetyNet {
 public:
  /// Each runs once on the inputs of the call in hand, and gives its seconds.
  using Timer = std::function<double()>;

  /// Counts a call. True for a few early ones, and then never again.
  bool isTrialDue();

  /// Returns true if the plan loses now, and has not gained more than that in earlier trials.
  bool losesTrial(const Timer& plan, const Timer& original);

 private:
  std::atomic<int> calls_ = 0;
  std::atomic<double> gainedSeconds_ = 0;
};

}  // namespace torchgraft::runtime
