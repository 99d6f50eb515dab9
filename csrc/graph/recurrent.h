// `lstm`, `gru`, `rnn_tanh` and `rnn_relu`, whose overloads list the same operands in different places.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

struct RecurrentCall {
  /// Not of the quantized forms, which the constructor takes too.
  static bool isOne(const torch::jit::Node& node);
  /// Throws NotKnown unless the options are constants, and Unsupported if they are not valid.
  explicit RecurrentCall(const torch::jit::Node& node);

  const torch::jit::Value* input;
  const torch::jit::Value* batchSizes = nullptr;  ///< Of a packed sequence.
  std::vector<const torch::jit::Value*> states;   ///< Two for an LSTM.
  size_t weightsPosition;                         ///< Of their list.
  int64_t gates;
  int64_t layers;
  int64_t directions;
  bool isRectified;
  bool hasBiases;
  bool isBatchFirst;
};

}  // namespace torchgraft::graph
