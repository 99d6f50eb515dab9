#pragma once

#include <mutex>

#include "csrc/runtime/append_only.h"
#include "csrc/runtime/purpose.h"

namespace torchgraft::runtime {

/// What has become of a region's recent calls that recorded gradients. The next is expected to go the same
/// way.
class Habit {
 public:
  /// What the next forward should save values for. Null if no one differentiates it.
  const ops::GradientRequest* expected() const { return expected_; }

  /// Returns the one copy of the request. Null if there are too many kinds.
  const ops::GradientRequest* noteBackward(const ops::GradientRequest& request) {
    unused_ = 0;
    const std::scoped_lock lock(mutex_);
    for (const ops::GradientRequest& known : requests_.all()) {
      if (known == request) return expected_ = &known;
    }
    return expected_ =
               requests_.isFull() ? nullptr : &requests_.add(std::make_unique<ops::GradientRequest>(request));
  }

  void noteNoBackward() {
    if (++unused_ >= kPatience) expected_ = nullptr;
  }

  /// A backward that ATen runs has to repeat the forward. Where that keeps happening, as in a double
  /// backward, the original nodes get the calls for longer and longer.
  void noteFallback() {
    const int count = ++fallbacks_;
    if (count >= kPatience) pause_ = int64_t{kFirstPause} << std::min(count - kPatience, 40);
  }
  void noteCompiled() { fallbacks_ = 0; }
  /// Counts a call.
  bool isPaused() { return pause_.load(std::memory_order_relaxed) > 0 && pause_-- > 0; }

  bool hasPaused() const { return fallbacks_ >= kPatience; }

  void noteRefusal() { wasRefused_ = true; }
  /// Whether a forward or a backward could not be compiled, or was slower than ATen's.
  bool wasRefused() const { return wasRefused_; }

 private:
  static constexpr int kPatience = 4;
  static constexpr int kFirstPause = 64;

  std::mutex mutex_;
  AppendOnly<ops::GradientRequest, 8> requests_;
  std::atomic<const ops::GradientRequest*> expected_ = nullptr;
  std::atomic<int> unused_ = 0;
  std::atomic<int> fallbacks_ = 0;
  std::atomic<int64_t> pause_ = 0;
  std::atomic<bool> wasRefused_ = false;
};

}  // namespace torchgraft::runtime
