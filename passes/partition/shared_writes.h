#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <set>

namespace torchgraft::passes {

/// Judges the writes of a run that can be seen through views, or from outside. Lowering is right whatever
/// this says: it only keeps out those that would be refused, or would cost more than they do in ATen.
class SharedWrites {
 public:
  using ValueTest = std::function<bool(const torch::jit::Value*)>;

  /// The tests say whether the run defines a value, and whether a plan can afford to assume a number.
  SharedWrites(ValueTest isInRun, ValueTest isAssumable)
      : isInRun_(std::move(isInRun)), isAssumable_(std::move(isAssumable)) {}

  /// Takes in an in-place operator, or gives the reason against.
  const char* add(const torch::jit::Node& write, bool hasComputed);

  /// A plan writes to its inputs last. To read one after a write to a part of it, it has to make a copy. So
  /// if the input is large, the node is better off in the next region.
  bool wouldNeedCopy(const torch::jit::Node& node) const;

 private:
  const torch::jit::Value* rootOf(const torch::jit::Value* value) const;

  ValueTest isInRun_;
  ValueTest isAssumable_;
  std::set<std::string> changedInPart_;
};

}  // namespace torchgraft::passes
