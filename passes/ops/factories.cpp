#include <torch/csrc/jit/passes/constant_propagation.h>

#include "csrc/graph/modes.h"
#include "csrc/ops/probe.h"
#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

/// The first operand lends only its type.
std::vector<TensorSpec> likeShape(const Operands& operands) {
  std::vector<TensorSpec> specs = runOnZeros(operands);
  specs.front().requiresGrad = false;
  return specs;
}

/// The result has the sizes that are listed, or else those of the first operand.
Tensor filled(const Lowering& in, Tensor value) {
  const auto listed = in.node().schema().argumentIndexWithName("size");
  const Sizes sizes = listed ? in.numbers(*listed) : in.sizesOf(0);
  return in.program().broadcast(value, c10::fmap(sizes, [&](const Size& size) { return in.extent(size); }));
}

auto filledWith(int value) {
  return [value](const Lowering& in) {
    return filled(in, in.program().literal(in.resultType(), encode(in.resultType(), value)));
  };
}

auto filledWithOperand(size_t position) {
  return [position](const Lowering& in) { return filled(in, in[position]); };
}

/// A script makes one of these for `x[i] = 0`. A float is rounded to the default dtype on its way.
Tensor tensorOfNumber(const Lowering& in) {
  require(!namedFlag(in, "requires_grad"), "the result requires gradients");
  if (!in.constant(0).isDouble()) return in[0];
  require(isFloat(in.resultType()) || std::abs(in.constant(0).toDouble()) <= 1e9, "a number is too large");
  return in.operand(0, requireKernelType(graph::Modes::assumed().defaultDtype)).cast(in.resultType());
}

Tensor arange(const Lowering& in) {
  const size_t end = in.node().schema().argumentIndexWithName("end").value();
  const auto isInt = [&](size_t position) { return in.constant(position).isInt(); };
  const c10::IValue step = namedConstant(in, "step");
  if (isInt(0) && isInt(end) && (step.isNone() || (step.isInt() && step.toInt() > 0))) {
    const Size first = end == 0 ? 0 : in.numbers(0)[0];
    const Size last = in.numbers(end)[0] - 1;
    const int64_t stride = step.isNone() ? 1 : step.toInt();
    if (!first.isConstant() || !last.isConstant()) {
      in.assumptions().guardLess(last + 1, first);
      return (in.iota(in.divide(last - first, stride) + 1) * stride + first).cast(in.resultType());
    }
  }
  // ATen's rounding of float steps comes for free.
  for (size_t i = 0; i <= end; ++i) {
    if (isInt(i)) in.fixed(in.numbers(i)[0]);
  }
  const graph::HiddenAtenCalls hidden;
  const at::Tensor numbers = torch::jit::runNodeIfInputsAreConstant(&in.node()).value().front().toTensor();
  graph::requireAssumedDefault(in.node(), numbers.scalar_type());
  return in.frozen(numbers);
}

}  // namespace

void defineFactories(Definer& op) {
  op("zeros zeros_like new_zeros").set(&OpDef::shapeRunsAten).shape(likeShape).lowersTo(filledWith(0));
  op("ones ones_like new_ones").set(&OpDef::shapeRunsAten).shape(likeShape).lowersTo(filledWith(1));
  op("full full_like").set(&OpDef::shapeRunsAten).shape(likeShape).lowersTo(filledWithOperand(1));
  op("new_full").set(&OpDef::shapeRunsAten).shape(likeShape).lowersTo(filledWithOperand(2));
  op("tensor.bool tensor.int tensor.float")
      .set(&OpDef::needsStableNumbers)
      .set(&OpDef::isCopy)
      .shapeFromAten()
      .lowersTo(tensorOfNumber);
  op("scalar_tensor").shapeFromAten().lowersTo([](const Lowering& in) { return in[0]; });
  op("arange arange.start arange.start_step")
      .set(&OpDef::needsStableNumbers)
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo(arange);
}

}  // namespace torchgraft::ops
