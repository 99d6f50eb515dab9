#pragma once

#include "csrc/ops/lowering.h"

namespace torchgraft::ops {

/// The contents of one of PyTorch's packed weights.
struct QuantizedWeight {
  /// All plans share it. Throws Unsupported unless it is int8, symmetric, and packed for x86.
  static std::shared_ptr<const QuantizedWeight> of(const c10::IValue& packed);

  at::Tensor steps;   ///< int8, of sizes (outputs, lengths..., inputs of a group).
  at::Tensor floats;  ///< The same in float32, where integer products do not apply.
  at::Tensor scales;  ///< These three have one element for each output.
  at::Tensor sums;
  at::Tensor bias;  ///< Or none. It is PyTorch's own, which others may write to.
  int64_t groups = 1;
  std::vector<int64_t> strides = {};
  std::vector<int64_t> paddings = {};
  std::vector<int64_t> dilations = {};
  c10::intrusive_ptr<torch::CustomClassHolder> source = {};
};

}  // namespace torchgraft::ops
