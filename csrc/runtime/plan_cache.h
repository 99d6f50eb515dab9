#pragma once

#include "csrc/runtime/append_only.h"
#include "csrc/runtime/plan.h"
#include "csrc/runtime/safety_net.h"
#include "csrc/runtime/signature.h"

namespace torchgraft::runtime {

/// Results whose gradients go to the same inputs.
struct ResultGroup {
  std::vector<size_t> results;
  std::vector<size_t> inputs;
};

/// The plans of one region. Readers need no lock, and only one thread at a time may add to it.
class PlanCache {
 public:
  /// A signature that none of this many attempts serves runs the original nodes.
  static constexpr size_t kMaxPlans = 16;

  struct Entry;
  struct Bound {
    Entry* entry = nullptr;
    Plan::Binding binding = {};
  };
  using BoundPtr = std::shared_ptr<const Bound>;

  /// What ATen's own backward has shown, in a call for which it did not raise.
  struct Precedent {
    std::vector<bool> changed;      ///< The inputs and results that had been written to since the forward.
    std::vector<bool> hasGradient;  ///< For each input: false where it gave None.
    bool isRepeatable = false;      ///< It had saved nothing, and so could run again.
  };

  /// One attempt to make a plan, and what has been learnt about it since.
  struct Entry {
    Signature signature;
    size_t family = 0;
    std::unique_ptr<const Plan> plan = {};
    Outcome outcome = Outcome::Refused;  ///< Without a plan: what its calls get,
    std::string refusal = {};            ///< and why.
    Bound bound = {};                    ///< To its own signature.
    SafetyNet net = {};
    std::mutex adding = {};  ///< Guards additions to the next two.
    AppendOnly<std::vector<ResultGroup>, 1> groups = {};
    AppendOnly<Precedent, 8> precedents = {};
    std::atomic<bool> isSlower = false;   ///< Its calls run the original nodes.
    std::atomic<bool> isRetired = false;  ///< Its calls need another plan.
  };

  PlanCache();
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  /// Null if compiling might help.
  BoundPtr find(const Signature& signature) const;

  /// If the signature is in a corner of the plan, that is taken to be right.
  void add(const Signature& signature, size_t family, std::unique_ptr<const Plan> plan);
  void refuse(const Signature& signature, Outcome outcome, std::string reason);

  /// For each plan that has the signature in a corner which is not yet known, compares its outputs with
  /// `rightLayout`. Where they agree, the plan serves all of that corner.
  void judgeCorners(const Signature& signature, const std::function<std::string()>& rightLayout);

  /// Only once no one can call the region.
  void clear() { entries_.clear(); }

  bool isEmpty() const { return entries_.isEmpty(); }
  bool isFull() const { return entries_.isFull(); }
  size_t retiredCount() const;

  /// The signatures that the plans in use were made from: all, or those of one family.
  std::vector<const Signature*> examples(std::optional<size_t> family = {}) const;

 private:
  struct Verdict {
    const Entry* entry;
    symbolic::Corner corner;
    bool isRight;
  };

  /// Null if it is not known.
  std::optional<bool> verdictOn(const Entry& entry, std::span<const int64_t> symbols) const;
  void addVerdict(const Entry& entry, std::span<const int64_t> symbols, bool isRight);

  uint64_t id_;  ///< Never used again, unlike an address.
  AppendOnly<Entry, kMaxPlans> entries_;
  AppendOnly<Verdict, 256> verdicts_;
};

}  // namespace torchgraft::runtime
