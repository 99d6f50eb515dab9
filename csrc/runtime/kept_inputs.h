#pragma once

#include <ATen/core/stack.h>

namespace torchgraft::runtime {

class Variant;

/// A region's inputs, as they were in the forward, for its backward. ATen saves only some of them, and lets
/// the program overwrite the others. So this keeps a copy of all that anyone else can reach, but for large
/// weights.
class KeptInputs {
 public:
  KeptInputs(at::ArrayRef<c10::IValue> inputs, const Variant& variant);

  struct Now {
    torch::jit::Stack inputs;
    std::vector<bool> changed;      ///< By an operator, since the forward.
    std::vector<size_t> lost = {};  ///< Those of them that had no copy.
  };
  Now now() const;

 private:
  struct Watched {
    size_t position;
    uint32_t version;
    int64_t offset;  ///< Of its copy, or -1.
    int64_t bytes;
  };

  torch::jit::Stack inputs_;
  std::vector<bool> requiresGrad_;  ///< The host may switch that on a leaf.
  std::vector<Watched> watched_;
  c10::DataPtr copies_;
};

}  // namespace torchgraft::runtime
