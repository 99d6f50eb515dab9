#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include "csrc/runtime/routine.h"

namespace torchgraft::runtime {

/// The types of a plan's results and the aliasing of its outputs, for these values of its symbols.
std::string describeOutputs(const std::vector<ops::Lowered::Result>& results, const std::string& aliasing,
                            std::span<const int64_t> symbols);

/// A region, compiled for one signature or for a family of them. It is immutable, and any number of threads
/// may run it at once.
class Plan {
 public:
  /// The plan's symbolic sizes, worked out for one signature.
  struct Binding {
    Routine::Binding forward = {};
    std::vector<TensorSpec> results = {};
    std::vector<int64_t> outputNumbers = {};
    std::vector<int64_t> versions = {};  ///< Of the results,
    std::vector<int64_t> writes = {};    ///< and how far those of the inputs that are written rise.
    Routine::Binding backward = {};
    std::vector<TensorSpec> gradients = {};
    std::vector<int64_t> savedOffsets = {};  ///< Of each value, and then of their end.
  };

  /// What the forward of one call has made.
  struct Computed {
    c10::SmallVector<at::Tensor, 8> results;
    c10::DataPtr saved;  ///< For the plan's backward, if it has one.
  };

  /// Holds for as long as the example's constants keep their layouts, and are watched.
  Plan(const torch::jit::Graph& graph, passes::LoweredRegion region, const config::Config& config);

  const symbolic::SizeGuard& guard() const { return guard_; }
  /// These two take the symbols of a call that the guard admits.
  std::string outputLayoutOf(std::span<const int64_t> symbols) const {
    return describeOutputs(results_, aliasing_, symbols);
  }
  Binding bind(std::span<const int64_t> symbols) const;

  /// False if the plan reads a packed copy of a parameter that cannot have one.
  bool canPackParameters(at::ArrayRef<c10::IValue> inputs) const;

  Outcome compute(const Binding& binding, at::ArrayRef<c10::IValue> inputs, Computed& computed) const;
  /// Replaces the inputs on top of the stack by the outputs, which it makes of the results.
  void finish(const Binding& binding, std::span<at::Tensor> results, torch::jit::Stack& stack) const;
  /// Does both.
  Outcome run(const Binding& binding, torch::jit::Stack& stack) const;

  /// `given` has a gradient for each result of the plan's request, in that result's layout. Fills in those of
  /// `gradients`, by the positions of the inputs, that are not zero by construction.
  Outcome computeGradients(const Binding& binding, at::ArrayRef<c10::IValue> inputs,
                           const c10::DataPtr& saved, at::ArrayRef<at::Tensor> given,
                           std::span<at::Tensor> gradients) const;

  bool isFromDisk() const { return forward_.isFromDisk(); }
  std::vector<at::Tensor> packedConstants() const;

  /// The plan is void once one of these is written.
  const std::vector<at::Tensor>& foldedConstants() const { return folded_; }

 private:
  /// Whether the original nodes could write to those inputs, and no other argument would see it.
  Outcome checkTargets(at::ArrayRef<c10::IValue> inputs) const;

  std::string name_;
  size_t inputCount_;
  symbolic::SizeGuard guard_;
  Routine forward_;
  std::vector<ops::Lowered::Result> results_;
  std::vector<ops::AtenCall> calls_;
  std::vector<std::shared_ptr<const void>> kept_;
  std::map<size_t, tensor::Size> writes_;
  std::string aliasing_;
  std::vector<at::Tensor> folded_;
  std::optional<torch::jit::Code> outputGraph_;  ///< Null if the results are the outputs.
  tensor::Sizes outputNumbers_;
  std::optional<Routine> backward_;
  std::map<size_t, ops::SymbolicSpec> gradients_;
  tensor::Sizes savedBytes_;
};

}  // namespace torchgraft::runtime
