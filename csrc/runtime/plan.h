#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include "csrc/runtime/call_step.h"
#include "csrc/runtime/signature.h"
#include "csrc/runtime/storage_watch.h"
#include "passes/pipeline.h"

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
    cpu::LaunchPlan launchPlan = {};
    std::vector<TensorSpec> results = {};
    std::vector<BoundCall> calls = {};
    std::vector<int64_t> outputNumbers = {};
    int64_t longestIota = 0;
    std::vector<int64_t> versions = {};  ///< Of the results,
    std::vector<int64_t> writes = {};    ///< and how far those of the inputs that are written rise.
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

  /// Replaces the inputs on top of the stack by the outputs.
  Outcome run(const Binding& binding, torch::jit::Stack& stack) const;

  bool isFromDisk() const { return code_.isFromDisk; }
  std::vector<at::Tensor> packedConstants() const;

  /// The plan is void once one of these is written.
  const std::vector<at::Tensor>& foldedConstants() const { return folded_; }

 private:
  /// Whether the original nodes could write to those inputs, and no other argument would see it.
  Outcome checkTargets(at::ArrayRef<c10::IValue> inputs) const;

  const config::Config& config_;
  std::string name_;
  size_t inputCount_;
  symbolic::SizeGuard guard_;
  std::vector<ops::Lowered::Argument> arguments_;
  std::vector<ops::Lowered::Result> results_;
  std::vector<ops::AtenCall> calls_;
  std::map<size_t, tensor::Size> writes_;
  std::string aliasing_;
  std::vector<std::shared_ptr<PackedWeight>>
      packed_;  ///< For each of the executable's weights. Null for a parameter.
  std::vector<at::Tensor> folded_;
  cpu::Executable executable_;
  cpu::MachineCode code_;
  std::optional<torch::jit::Code> outputGraph_;  ///< Null if the results are the outputs.
  tensor::Sizes outputNumbers_;
};

}  // namespace torchgraft::runtime
