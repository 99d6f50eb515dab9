// What `explain` and `verify` learn about the functions that one thread optimizes and runs.
#pragma once

#include <ATen/core/ivalue.h>
#include <torchgraft/torchgraft.h>

#include <chrono>
#include <set>

#include "csrc/rewrite/rule_counter.h"

namespace torchgraft::diagnostics {

/// A function that is optimized during a recording has a Tick node before each of its steps. It belongs to
/// that recording, and must not run during another.
class TORCHGRAFT_API Recording {
 public:
  /// A node of an optimized graph that is worth timing: a region, or an operator that ATen runs.
  struct Step {
    std::string kind;
    std::string source;
    std::string reason;  ///< Why it is not compiled.
    int64_t calls = 0;
    double seconds = 0;  ///< Without the steps inside it.
    double compiledSeconds = 0;
    std::map<std::string, int64_t> misses = {};  ///< Calls that ran the original nodes, by cause.
    int64_t backwardCalls = 0;
    double backwardSeconds = 0;
    std::map<std::string, int64_t> backwardMisses = {};
  };

  /// A node of the model's data flow.
  struct Operator {
    std::string kind;            ///< For an input, its name.
    std::optional<size_t> step;  ///< Null for an input. The operators of a region share theirs.
    std::string source = {};
    std::set<size_t> operands = {};
  };

  struct Listing {
    std::optional<size_t> step;  ///< The region. Null for a whole function.
    std::string stage;
    std::string text;
  };

  /// Is given a region's step, its compiled outputs, and those of its original nodes.
  using Comparison =
      std::function<void(size_t, const std::vector<c10::IValue>&, const std::vector<c10::IValue>&)>;

  /// `wantedListings` are among those of PassLog.
  Recording(std::set<std::string> wantedListings, Comparison comparison)
      : wantedListings_(std::move(wantedListings)), comparison_(std::move(comparison)) {}

  /// That of this thread, or null.
  static Recording* current();
  static void setCurrent(Recording* recording);

  /// Ends the running step, and starts this one if there is one.
  void tick(std::optional<size_t> step);
  /// Starts a step inside the running one, which goes on at resume().
  void interrupt(size_t step);
  void resume();
  /// The running step has fallen back to its original nodes.
  void noteMiss(const std::string& cause);
  std::optional<size_t> runningStep() const { return running_; }
  /// Runs the backward of a region's step, while the running one waits. Listings and misses go to the former.
  void runBackward(size_t step, const std::function<void()>& backward);
  /// Starts the calls, times and misses of every step anew.
  void resetCounts();

  bool wants(const std::string& listing) const { return wantedListings_.contains(listing); }
  void addListing(std::string stage, std::string text);

  bool compares() const { return comparison_ != nullptr; }
  void compare(const std::vector<c10::IValue>& compiled, const std::vector<c10::IValue>& original) const;

  std::vector<Step> steps;
  std::vector<Operator> operators;
  std::vector<Listing> listings;
  rewrite::RuleCounter::Counts registeredRules;
  rewrite::RuleCounter::Counts builtInRules;

 private:
  std::set<std::string> wantedListings_;
  Comparison comparison_;
  std::optional<size_t> running_;
  std::optional<size_t> interrupted_;
  std::chrono::steady_clock::time_point since_;
  bool hasMissed_ = false;
  bool isInBackward_ = false;
};

}  // namespace torchgraft::diagnostics
