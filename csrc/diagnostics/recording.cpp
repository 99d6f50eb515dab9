#include "csrc/diagnostics/recording.h"

#include <c10/util/ScopeExit.h>

namespace torchgraft::diagnostics {
namespace {

thread_local Recording* currentRecording = nullptr;

}  // namespace

Recording* Recording::current() {
  return currentRecording;
}

void Recording::setCurrent(Recording* recording) {
  currentRecording = recording;
}

void Recording::tick(std::optional<size_t> step) {
  const auto now = std::chrono::steady_clock::now();
  if (running_) {
    const double seconds = std::chrono::duration<double>(now - since_).count();
    steps[*running_].seconds += seconds;
    if (!hasMissed_) steps[*running_].compiledSeconds += seconds;
  }
  if (step) ++steps.at(*step).calls;
  running_ = step;
  since_ = now;
  hasMissed_ = false;
}

void Recording::interrupt(size_t step) {
  interrupted_ = running_;
  tick(step);
}

void Recording::resume() {
  tick(std::nullopt);
  running_ = interrupted_;
}

void Recording::noteMiss(const std::string& cause) {
  if (running_) ++(isInBackward_ ? steps[*running_].backwardMisses : steps[*running_].misses)[cause];
  hasMissed_ = true;
}

void Recording::runBackward(size_t step, const std::function<void()>& backward) {
  const std::optional<size_t> waiting = running_;
  tick(std::nullopt);
  running_ = step;
  isInBackward_ = true;
  const auto finish = c10::make_scope_exit([&] {
    const auto start = std::exchange(since_, std::chrono::steady_clock::now());
    ++steps.at(step).backwardCalls;
    steps[step].backwardSeconds += std::chrono::duration<double>(since_ - start).count();
    running_ = waiting;
    isInBackward_ = hasMissed_ = false;
  });
  backward();
}

void Recording::resetCounts() {
  for (Step& step : steps) step = {step.kind, step.source, step.reason};
}

void Recording::addListing(std::string stage, std::string text) {
  listings.push_back({running_, std::move(stage), std::move(text)});
}

void Recording::compare(const std::vector<c10::IValue>& compiled,
                        const std::vector<c10::IValue>& original) const {
  if (running_) comparison_(*running_, compiled, original);
}

}  // namespace torchgraft::diagnostics
