#include "passes/ops/recurrent_weights.h"

#include "csrc/graph/spec.h"
#include "passes/ops/integer_products.h"

namespace torchgraft::ops {
namespace {

using graph::require;

/// The operands are a weight, and perhaps a bias.
Tensor linearOfFloats(Tensor x, const Tensors& operands) {
  const Tensor product = x.program->matmul(x, x.program->permute(operands[0], {1, 0}));
  return operands.size() > 1 ? product + operands[1] : product;
}

Linear quantizedLinear(const Lowering& in, const c10::IValue& packed, bool reducesRange,
                       const Sizes& expected) {
  const auto [steps, scales, sums, bias] = IntegerWeight::of(in, QuantizedWeight::of(packed));
  require(steps.sizes() == Sizes{in.fixed(expected[0]), in.fixed(expected[1])},
          "a weight does not fit the operands");
  Tensors operands{steps, scales, sums};
  if (bias) operands.push_back(*bias);
  return {operands, [&machine = in.machine(), reducesRange](Tensor x, const Tensors& own) {
            return dynamicLinear(
                machine, x, {own[0], own[1], own[2], own.size() > 3 ? std::optional(own[3]) : std::nullopt},
                reducesRange);
          }};
}

std::vector<c10::IValue> elementsOf(const torch::jit::Value* list) {
  if (const auto constant = torch::jit::toIValue(list)) return constant->toListRef().vec();
  if (list->node()->kind() != c10::prim::ListConstruct) throw NotKnown("the weights are listed elsewhere");
  return c10::fmap(list->node()->inputs(), [&](const torch::jit::Value* element) {
    const auto constant = torch::jit::toIValue(element);
    if (!constant) throw NotKnown("a weight is not known");
    return *constant;
  });
}

}  // namespace

std::vector<Tensor*> Weights::ofRounds() {
  std::vector<Tensor*> all;
  for (Tensor& operand : state.operands) all.push_back(&operand);
  if (projection) all.push_back(&projection->operands.front());
  return all;
}

bool hasQuantizedWeights(const torch::jit::Node& node) {
  return node.schema().name().starts_with("aten::quantized_");
}

std::vector<Weights> floatWeights(const Lowering& in, const graph::RecurrentCall& call,
                                  const std::vector<Sizes>& expected) {
  Tensors listed;
  for (const Sizes& sizes : expected) {
    listed.push_back(in.lowered(in.node().input(call.weightsPosition)->node()->input(listed.size())));
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      tensor::requireEqual(listed.back().sizes()[dim], sizes[dim]);
  }
  const int64_t each = std::ssize(listed) / (call.layers * call.directions);
  std::vector<Weights> all;
  for (auto own = listed.begin(); own != listed.end(); own += each) {
    Weights& weights = all.emplace_back(Linear{{own[0]}, linearOfFloats}, Linear{{own[1]}, linearOfFloats});
    if (call.hasBiases) weights.input.operands.push_back(own[2]);
    if (call.hasBiases) weights.state.operands.push_back(own[3]);
    if (each % 2 == 1) weights.projection = {{own[each - 1]}, linearOfFloats};
  }
  return all;
}

std::vector<Weights> quantizedWeights(const Lowering& in, const graph::RecurrentCall& call,
                                      const std::vector<Sizes>& expected) {
  const std::vector<c10::IValue> cells = elementsOf(in.node().input(call.weightsPosition));
  require(std::ssize(cells) == call.layers * call.directions, "there are too few or too many weights");
  std::vector<Weights> all;
  for (const c10::IValue& cell : cells) {
    in.keep(std::make_shared<const c10::IValue>(cell.toObjectRef().getSlot(0)));
    // Its kind, tensors, floats, ints and packed weights.
    const c10::IValue state = cell.toObjectRef().type()->getMethod("__getstate__")({cell});
    const std::vector<c10::IValue> parts = state.toTupleRef().elements().vec();
    require(parts[0].toStringRef() == "quantized_dynamic" && parts[4].toListRef().size() == 2,
            "the weights are not for dynamic int8");
    const bool reducesRange = !parts[3].toListRef().empty() && parts[3].toListRef().front().toInt() != 0;
    const size_t first = all.size() * (expected.size() / cells.size());
    all.push_back({quantizedLinear(in, parts[4].toListRef()[0], reducesRange, expected[first]),
                   quantizedLinear(in, parts[4].toListRef()[1], reducesRange, expected[first + 1])});
  }
  return all;
}

}  // namespace torchgraft::ops
