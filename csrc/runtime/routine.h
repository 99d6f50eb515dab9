#pragma once

#include "csrc/runtime/call_step.h"
#include "csrc/runtime/storage_watch.h"
#include "passes/pipeline.h"

namespace torchgraft::runtime {

/// One tensor program as machine code, with its packed weights. A plan has one, or a forward and a backward.
class Routine {
 public:
  using Arguments = std::vector<ops::Lowered::Argument>;

  struct Binding {
    cpu::LaunchPlan launchPlan = {};
    std::vector<BoundCall> calls = {};
    int64_t longestIota = 0;
  };

  /// `arguments` are the program's first. It writes to the inputs at `written`.
  Routine(const tensor::Program& program, Arguments arguments, std::set<size_t> written,
          const config::Config& config);

  Binding bind(std::span<const int64_t> symbols) const;
  /// `memory` is that of the other arguments, and then of the results.
  Outcome run(const Binding& binding, at::ArrayRef<c10::IValue> inputs, at::ArrayRef<void*> memory,
              Frame& frame) const;

  const Arguments& arguments() const { return arguments_; }
  bool isFromDisk() const { return code_.isFromDisk; }
  std::vector<at::Tensor> packedConstants() const;
  /// False if it reads a packed copy of a parameter that cannot have one.
  bool canPackParameters(at::ArrayRef<c10::IValue> inputs) const;

 private:
  const config::Config& config_;
  Arguments arguments_;
  std::set<size_t> written_;
  std::vector<std::shared_ptr<StorageWatch>> watches_;  ///< Through these, plans share packed constants.
  std::vector<std::shared_ptr<PackedWeight>>
      packed_;  ///< For each of the executable's weights. Null for a parameter.
  cpu::Executable executable_;
  cpu::MachineCode code_;
};

/// Asking for a mutable pointer would count as a write.
void* dataOf(const at::Tensor& tensor);

}  // namespace torchgraft::runtime
