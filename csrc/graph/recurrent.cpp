#include "csrc/graph/recurrent.h"

#include "csrc/graph/spec.h"

namespace torchgraft::graph {
namespace {

namespace aten = c10::aten;

size_t positionOf(const torch::jit::Node& node, const char* name) {
  return node.schema().argumentIndexWithName(name).value();
}

/// Quantized or not.
bool isNamed(const torch::jit::Node& node, std::string_view name) {
  return node.schema().name().ends_with(name);
}

c10::IValue option(const torch::jit::Node& node, const char* name) {
  return Operands(node).constant(positionOf(node, name));
}

}  // namespace

bool RecurrentCall::isOne(const torch::jit::Node& node) {
  constexpr std::array kKinds{aten::lstm, aten::gru, aten::rnn_tanh, aten::rnn_relu};
  return std::ranges::count(kKinds, node.kind()) > 0;
}

RecurrentCall::RecurrentCall(const torch::jit::Node& node)
    : input(node.input(0)),
      states{node.input(positionOf(node, "hx"))},
      weightsPosition(positionOf(node, "params")),
      gates(isNamed(node, "lstm")  ? 4
            : isNamed(node, "gru") ? 3
                                   : 1),
      layers(option(node, "num_layers").toInt()),
      directions(option(node, "bidirectional").toBool() ? 2 : 1),
      isRectified(node.kind() == aten::rnn_relu),
      hasBiases(option(node, "has_biases").toBool()),
      isBatchFirst(node.schema().overload_name() == "input" && option(node, "batch_first").toBool()) {
  constexpr int64_t kMaxLayers = 1024;
  require(layers > 0 && layers <= kMaxLayers, "there are no layers, or too many");
  if (node.schema().overload_name() == "data") batchSizes = node.input(1);
  if (!isNamed(node, "lstm")) return;
  const torch::jit::Node& list = *states.front()->node();
  if (list.kind() != c10::prim::ListConstruct) throw NotKnown("a list of tensors is built elsewhere");
  require(list.inputs().size() == 2, "the state is not a pair");
  states = {list.input(0), list.input(1)};
}

}  // namespace torchgraft::graph
