// Comparisons, logic, and the operators that choose between values.
#include <ATen/ExpandUtils.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "passes/ops/families.h"
#include "passes/ops/gradients.h"
#include "passes/workarounds/torch_versions.h"

namespace torchgraft::ops {
namespace {

/// For operators that work in their operands' common dtype, and return bool.
auto inCommonType(Tensor (*function)(Tensor, Tensor)) {
  return [function](const Lowering& in) {
    const DType dtype = requireKernelType(promotedType(in, {0, 1}));
    const Tensor a = in.operand(0, dtype).cast(widened(dtype));
    return function(a, in.operand(1, dtype).cast(widened(dtype)));
  };
}

/// Saves a test for each element.
bool isNeverNan(const Lowering& in, size_t position) {
  const auto number = torch::jit::toIValue(in.node().input(position));
  return number && number->isScalar() && !std::isnan(number->toScalar().toDouble());
}

/// `sign` is 1 for a lower bound, and -1 for an upper one.
Tensor withBound(const Lowering& in, Tensor x, size_t position, int sign) {
  if (in.isNone(position)) return x;
  const Tensor bound = in[position];
  const Tensor y = isNeverNan(in, position) ? (sign > 0 ? atLeast(x, bound) : atMost(x, bound))
                                            : (sign > 0 ? maximum(x, bound) : minimum(x, bound));
  if (!in.isDifferentiated() || !isFloat(y.dtype())) return y;
  std::vector<double> tie(in.node().inputs().size(), sign);
  tie[0] = tie[position] = 0;
  const std::vector<double> atTie = slopesAt(in, tie);
  const auto slope = [&](Tensor isChosen, Tensor isOther, double shared) {
    return select(isChosen, 1, select(isOther, 0, select(eq(x, bound), shared, x.constant(NAN))));
  };
  const Tensor isInside = sign > 0 ? x > bound : x < bound;
  const Tensor isOutside = sign > 0 ? x < bound : x > bound;
  return withSlopes(
      y, {{x, slope(isInside, isOutside, atTie[0])}, {bound, slope(isOutside, isInside, atTie[position])}});
}

Tensor clamp(const Lowering& in) {
  const size_t bound = in.isNone(1) ? 2 : 1;
  if (in.isNone(3 - bound) && !isNeverNan(in, bound) && !in.isTensor(bound) &&
      passes::clampIgnoresLoneNanBound())
    return in.program().differentiatedAs(bound == 1 ? atLeast(in[0], in[1]) : atMost(in[0], in[2]),
                                         withBound(in, in[0], bound, bound == 1 ? 1 : -1));
  const Tensor y = withBound(in, withBound(in, in[0], 1, 1), 2, -1);
  if (!in.isDifferentiated() || !isFloat(y.dtype()) || in.isNone(1) || in.isNone(2)) return y;
  return withSlopes(y, {{y, select(in[1] < in[2], 1, y.constant(NAN))}});
}

TensorSpec clampShape(const Operands& operands) {
  const Positions all = operands.node().inputs().size() == 3 ? Positions{0, 1, 2} : Positions{0, 1};
  require(!operands.isNone(1) || !operands.isNone(all.back()), "clamp needs a bound");
  require(!isBool(operands, 0), "clamp is not defined for bool");
  const bool hasTensorBounds = operands.isTensor(1) || operands.isTensor(all.back());
  return pointwiseShape(operands, numberType, hasTensorBounds ? all : Positions{0}, all);
}

TensorSpec whereShape(const Operands& operands) {
  require(isBool(operands, 0), "the condition is not bool");
  return pointwiseShape(operands, anyType, {0, 1, 2}, {1, 2});
}

TensorSpec maskedFillShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  require(isBool(operands, 1), "the mask is not bool");
  requireNumbersFit(operands, self.dtype);
  return self.withSizes(at::infer_size(self.sizes, operands.tensor(1).sizes));
}

Expr maskedFill(const Decomposition& in) {
  in.tensor(0);  // Only a known dtype shows that `where` promotes to it.
  return where(in[1], in[2], in[0]);
}

void registerBailOut() {
  const auto copy = [](torch::jit::Stack& stack) {
    stack.pop_back();
    stack.back() = stack.back().toTensor().clone();
  };
  const torch::jit::RegisterOperators registration(
      {torch::jit::Operator(c10::str(kBailOut, "(Tensor self, Tensor condition) -> Tensor"), copy,
                            c10::AliasAnalysisKind::FROM_SCHEMA)});
}

}  // namespace

void defineComparisons(Definer& op) {
  const auto binary = [&](const char* overloads, Tensor (*function)(Tensor, Tensor)) {
    op(overloads).predicate({0, 1}).lowersTo(inCommonType(function));
  };
  binary("eq.Tensor eq.Scalar", [](Tensor a, Tensor b) { return eq(a, b); });
  binary("ne.Tensor ne.Scalar", [](Tensor a, Tensor b) { return ne(a, b); });
  binary("lt.Tensor lt.Scalar", [](Tensor a, Tensor b) { return a < b; });
  binary("le.Tensor le.Scalar", [](Tensor a, Tensor b) { return a <= b; });
  binary("gt.Tensor gt.Scalar", [](Tensor a, Tensor b) { return a > b; });
  binary("ge.Tensor ge.Scalar", [](Tensor a, Tensor b) { return a >= b; });
  binary("logical_and", [](Tensor a, Tensor b) { return ne(a, 0) & ne(b, 0); });
  binary("logical_or", [](Tensor a, Tensor b) { return ne(a, 0) | ne(b, 0); });
  binary("logical_xor", [](Tensor a, Tensor b) { return ne(a, 0) ^ ne(b, 0); });
  op("logical_not").predicate({0}).lowersTo([](const Lowering& in) {
    return eq(in.operand(0).cast(widened(in.operand(0).dtype())), 0);
  });
  op("isnan").predicate({0}).decomposesTo("ne(self, self)");

  const auto larger = [](const Lowering& in) { return withBound(in, in[0], 1, 1); };
  const auto smaller = [](const Lowering& in) { return withBound(in, in[0], 1, -1); };
  op("maximum max.other").pointwise(realType, {0, 1}).lowersTo(larger);
  op("minimum min.other").pointwise(realType, {0, 1}).lowersTo(smaller);
  op("clamp_min clamp_min.Tensor").pointwise(clampShape).lowersTo(larger);
  op("clamp_max clamp_max.Tensor").pointwise(clampShape).lowersTo(smaller);
  op("clamp clamp.Tensor").pointwise(clampShape).lowersTo(clamp);

  op("where.self where.ScalarOther where.ScalarSelf where.Scalar")
      .pointwise(whereShape)
      .lowersTo([](const Lowering& in) { return select(in.operand(0), in[1], in[2]); });
  op("masked_fill.Scalar").pointwise(maskedFillShape).decomposesTo(maskedFill);

  registerBailOut();
  op(kBailOut)
      .shape([](const Operands& operands) { return copyOf(operands.tensor(0)); })
      .lowersTo([](const Lowering& in) { return require(eq(in.operand(1), 0), in[0]); });
}

}  // namespace torchgraft::ops
