// The weights of a recurrent layer, as floats or quantized.
#pragma once

#include "csrc/graph/recurrent.h"
#include "csrc/ops/lowering.h"

namespace torchgraft::ops {

using Tensors = std::vector<Tensor>;

/// A linear layer. Its operands are apart from its formula, so that a loop's body can have its own.
struct Linear {
  Tensors operands;  ///< The weight comes first.
  std::function<Tensor(Tensor x, const Tensors& operands)> formula;

  Tensor operator()(Tensor x) const { return formula(x, operands); }
};

/// Of one layer, in one direction.
struct Weights {
  Linear input;
  Linear state;
  std::optional<Linear> projection = {};

  /// The operands that each step needs.
  std::vector<Tensor*> ofRounds();
};

bool hasQuantizedWeights(const torch::jit::Node& node);

/// `expected` has the sizes of each tensor in the list of a layer of floats.
std::vector<Weights> floatWeights(const Lowering& in, const graph::RecurrentCall& call,
                                  const std::vector<Sizes>& expected);
std::vector<Weights> quantizedWeights(const Lowering& in, const graph::RecurrentCall& call,
                                      const std::vector<Sizes>& expected);

}  // namespace torchgraft::ops
