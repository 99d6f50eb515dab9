#include "csrc/runtime/safety_net.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "csrc/runtime/float_mode.h"

namespace torchgraft::runtime {
namespace {

constexpr std::array kTrialCalls{16, 256, 4096};
/// Noise only adds time, so a plan loses only if its best of so many rounds is this much slower.
constexpr int kRounds = 5;
constexpr double kClearlySlower = 1.15;
/// Original nodes that take less than this spend their first round on cache misses.
constexpr double kShortSeconds = 1e-3;

}  // namespace

bool mayRunUnseen() {
  return !at::hasCallbacks() && !hostTraps();
}

bool SafetyNet::isTrialDue() {
  return calls_.load(std::memory_order_relaxed) < kTrialCalls.back() &&
         std::ranges::count(kTrialCalls, ++calls_) > 0;
}

bool SafetyNet::losesTrial(const Timer& plan, const Timer& original) {
  double ours = INFINITY;
  double theirs = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    ours = std::min(ours, plan());
    theirs = std::min(theirs, original());
    if (ours <= kClearlySlower * theirs && (round > 1 || theirs > kShortSeconds)) break;
  }
  const double gained = gainedSeconds_ += theirs - ours;
  return ours > kClearlySlower * theirs && gained < 0;
}

}  // namespace torchgraft::runtime
