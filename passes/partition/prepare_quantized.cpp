#include "passes/partition/prepare_quantized.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/registry.h"

namespace torchgraft::passes {
namespace {

using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;

/// FX keeps scales and zero points in tensors, and a plan is made for numbers.
void readScaleAsNumber(Node& quantize) {
  if (!std::ranges::all_of(quantize.inputs().slice(0, 3), graph::isTensor)) return;
  torch::jit::Graph& graph = *quantize.owningGraph();
  const torch::jit::WithInsertPoint here(&quantize);
  Value* scale = graph.insert(aten::Float, {quantize.input(1)});
  Value* zeroPoint = graph.insert(aten::Int, {quantize.input(2)});
  Value* result = graph.insert(quantize.kind(), {quantize.input(0), scale, zeroPoint, quantize.input(3)});
  result->setType(quantize.output()->type())->node()->copyMetadata(&quantize);
  graph::replaceNode(&quantize, {result});
}

bool isQuantizedOperator(const Node& node) {
  return std::string_view(node.kind().toQualString()).starts_with("quantized::");
}

bool quantizes(const Node& node) {
  return isQuantizedOperator(node) || node.kind() == aten::quantize_per_tensor;
}

/// Some activations take a flag to write to their operand. It makes no difference to one that no one else
/// sees.
void dropUnseenWrite(Node& activation) {
  const auto flag = activation.schema().argumentIndexWithName("inplace");
  if (!flag) return;
  const Node& producer = *activation.input(0)->node();
  if (activation.input(0)->uses().size() > 1 || producer.owningBlock() != activation.owningBlock() ||
      !quantizes(producer) || ops::mayReturnAlias(producer))
    return;
  const torch::jit::WithInsertPoint here(&activation);
  activation.replaceInput(*flag, activation.owningGraph()->insertConstant(false));
}

}  // namespace

void prepareQuantized(torch::jit::Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    if (node->kind() == aten::quantize_per_tensor) {
      readScaleAsNumber(*node);
    } else if (isQuantizedOperator(*node)) {
      dropUnseenWrite(*node);
    }
  }
}

bool readsScale(const Node& node) {
  return graph::makesNumberOfTensor(node) && node.hasUses() &&
         std::ranges::all_of(node.output()->uses(),
                             [](const torch::jit::Use& use) { return quantizes(*use.user); });
}

}  // namespace torchgraft::passes
