#pragma once

#include <torch/csrc/autograd/edge.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "csrc/runtime/plan_cache.h"

namespace torchgraft::runtime {

/// A region's forward once more, in ATen's operators and under autograd, so that PyTorch can differentiate
/// it.
class ReferenceBackward {
 public:
  /// With `edges`, one for each input, the gradients can be differentiated in their turn.
  ReferenceBackward(const torch::jit::Code& code, torch::jit::Stack inputs,
                    const std::vector<torch::autograd::Edge>* edges = nullptr);

  /// `changed` names the inputs and then the results that count as written to since the forward.
  void noteWrites(const std::vector<bool>& changed) const;

  /// Of the results that require gradients.
  std::vector<ResultGroup> groups() const;

  /// Takes a gradient for each result, and gives one for each input. Either may be undefined, and a given one
  /// that is counts as zeros. Raises as PyTorch would have.
  std::vector<at::Tensor> run(const ops::GradientRequest& request, at::ArrayRef<at::Tensor> given,
                              bool keepsGraph) const;

 private:
  torch::jit::Stack inputs_;
  torch::jit::Stack results_;
  bool createsGraph_;
};

}  // namespace torchgraft::runtime
