// All that a plan may assume about a call, as a list of numbers.
#pragma once

#include <c10/util/SmallVector.h>
#include <torch/csrc/jit/ir/ir.h>

#include "csrc/runtime/purpose.h"

namespace torchgraft::runtime {

using Signature = c10::SmallVector<int64_t, 128>;

/// Knows which facts about the inputs of a region matter.
class SignatureBuilder {
 public:
  explicit SignatureBuilder(torch::jit::Graph& region);

  size_t inputCount() const { return takesRunTimeNumber_.size(); }

  const std::vector<size_t>& identified() const { return identified_; }
  bool takesRunTimeNumber(size_t position) const { return takesRunTimeNumber_[position]; }

  /// The state of the process, the purpose, and then each input. Returns false if no plan can take the call.
  bool build(at::ArrayRef<c10::IValue> inputs, const Purpose& purpose, Signature& signature) const;

  /// Appends the part of one input. It ends with the input's numbers: for a tensor, the sizes and then the
  /// strides.
  bool describe(at::ArrayRef<c10::IValue> inputs, size_t position, Signature& signature) const;

 private:
  std::vector<bool> takesRunTimeNumber_;
  std::vector<size_t> identified_;
};

}  // namespace torchgraft::runtime
