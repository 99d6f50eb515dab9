#include "csrc/graph/modes.h"
#include "passes/ops/families.h"
#include "passes/ops/gradients.h"

namespace torchgraft::ops {
namespace {

TensorSpec geluShape(const Operands& operands) {
  const c10::IValue mode = operands.constant(1);
  require(mode.toStringRef() == "none" || mode.toStringRef() == "tanh", "unknown approximation");
  return pointwiseShape(operands, floatType, {0});
}

Expr gelu(const Decomposition& in) {
  const Expr x = in[0];
  const c10::IValue mode = in.constant(1);
  if (mode.toStringRef() == "none") return x * 0.5 * (call("erf", x * 0.7071067811865476) + 1);
  require(mode.toStringRef() == "tanh", "unknown approximation");
  return x * 0.5 * (call("tanh", addScaled(x, x * x * x, 0.044715) * 0.7978845608028654) + 1);
}

/// These write into a tensor made by empty_like.
TensorSpec likeSelf(const Operands& operands) {
  requireNumbersFit(operands, floatType(operands.tensor(0).dtype));
  return copyOf(operands.tensor(0));
}

/// Needs only the dtype to be known. On integers, the numbers would promote the result.
Expr floatOperand(const Decomposition& in) {
  require(c10::isFloatingType(
              in.node().input(0)->type()->expectRef<c10::TensorType>().scalarType().value_or(at::kInt)),
          "the operand is not of floats");
  return in[0];
}

Expr prelu(const Decomposition& in) {
  Dims sizes(std::max<int64_t>(in.wideFloat().rank() - 1, 0), 1);
  if (!sizes.empty()) sizes[0] = -1;
  return where(call("gt", in[0], 0), in[0], in[0] * call("reshape", in[1], sizes));
}

Expr glu(const Decomposition& in) {
  const int64_t dim = wrapDim(in.constant(1).toInt(), in.wideFloat().rank());
  return partOf(in[0], dim, 0, 2) * call("sigmoid", partOf(in[0], dim, 1, 2));
}

double parameter(const Decomposition& in) {
  return in.constant(1).toScalar().toDouble();
}

/// Where the pieces have kinks of their own, or overflow in a branch that is not taken.
void defineSlopes(Definer& op) {
  // At NaN, ATen's vectors give another slope than the elements that are left over.
  const auto unlessNan = [](const Decomposition& in, const Expr& slope) {
    return bailOutIf(slope, call("ne", in[0], in[0]));
  };
  const auto between = [unlessNan](const Decomposition& in, const Expr& low, const Expr& high) {
    return unlessNan(in, call("logical_and", call("gt", in[0], low), call("lt", in[0], high)));
  };
  op("relu6").hasSlope([between](const Decomposition& in) { return between(in, 0, 6); });
  op("hardtanh").hasSlope([between](const Decomposition& in) { return between(in, in[1], in[2]); });
  op("hardshrink softshrink").hasSlope([unlessNan](const Decomposition& in) {
    return unlessNan(in, call("gt", call("abs", in[0]), in[1]));
  });
  op("softplus").hasSlope("where(gt(mul(self, beta), threshold), 1, sigmoid(mul(self, beta)))");
  op("log_sigmoid").hasSlope("sigmoid(neg(self))");
  op("elu").hasSlope(
      "mul(where(gt(self, 0), 1, mul(mul(exp(mul(self, input_scale)), alpha), input_scale)), scale)");
  op("celu").hasSlope([](const Decomposition& in) {
    const double inverse = 1.0 / static_cast<float>(parameter(in));  // So PyTorch's derivative rounds it.
    return where(call("gt", in[0], 0), 1, call("exp", in[0] * inverse) * (parameter(in) * inverse));
  });
  op("silu").hasSlope("mul(sigmoid(self), add(mul(self, rsub(sigmoid(self), 1)), 1))");
  op("mish").hasSlope([](const Decomposition& in) {
    const Expr gate = call("tanh", call("log1p", call("exp", in[0])));
    return gate + in[0] * call("sigmoid", in[0]) * call("rsub", gate * gate, 1);
  });
  const auto hard = [](const Decomposition& in, const Expr& between, int above) {
    if (graph::Modes::assumed().gradients != graph::Gradients::Computed) return between;
    const Expr inside = where(call("lt", in[0], -3), 0, where(call("gt", in[0], 3), above, between));
    return where(call("eq", in[0], -3), slopesAt(in, {-3})[0],
                 where(call("eq", in[0], 3), slopesAt(in, {3})[0], inside));
  };
  op("hardsigmoid").hasSlope([hard](const Decomposition& in) {
    return hard(in, in[0] * 0 + static_cast<double>(1.0F / 6), 0);
  });
  op("hardswish").hasSlope([hard](const Decomposition& in) { return hard(in, in[0] / 3 + 0.5, 1); });
}

}  // namespace

void defineActivations(Definer& op) {
  defineSlopes(op);
  op("relu").pointwise(numberType).lowersTo([](const Lowering& in) {
    const Tensor y = atLeast(in[0], 0);
    return in.isDifferentiated() ? in.program().differentiatedAs(y, select(y <= 0, 0, in[0])) : y;
  });
  op("relu6").pointwise(likeSelf).decomposesTo("clamp(self, 0, 6)");
  op("leaky_relu").pointwise(floatType).decomposesTo("where(gt(self, 0), self, mul(self, negative_slope))");
  op("prelu").shapeFromAten().decomposesTo(prelu);
  op("threshold").shapeFromAten().decomposesTo([](const Decomposition& in) {
    return where(call("le", floatOperand(in), in[1]), in[2], in[0]);
  });

  op("gelu").pointwise(geluShape).decomposesTo(gelu);
  op("silu").pointwise(floatType).decomposesTo("mul(self, sigmoid(self))");
  op("mish").pointwise(floatType).decomposesTo("mul(self, tanh(log1p(exp(self))))");
  op("softplus")
      .pointwise(floatType)
      .decomposesTo("where(gt(mul(self, beta), threshold), self, div(log1p(exp(mul(self, beta))), beta))");
  op("log_sigmoid").shapeFromAten().decomposesTo("sub(clamp_max(self, 0), log1p(exp(neg(abs(self)))))");
  op("glu").shapeFromAten().decomposesTo(glu);

  op("elu").pointwise(floatType).decomposesTo(
      "mul(where(lt(self, 0), mul(expm1(mul(self, input_scale)), alpha), self), scale)");
  op("selu").pointwise(floatType).decomposesTo("elu(self, 1.6732632423543772, 1.0507009873554805)");
  op("celu").shapeFromAten().decomposesTo(
      [](const Decomposition& in) { return call("elu", in[0], in[1], 1, 1 / parameter(in)); });

  op("hardtanh").pointwise(likeSelf).decomposesTo([](const Decomposition& in) {
    return call("clamp", floatOperand(in), in[1], in[2]);
  });
  op("hardsigmoid").pointwise(floatType).decomposesTo("mul(clamp(add(self, 3), 0, 6), 0.16666666666666666)");
  op("hardswish").pointwise(floatType).decomposesTo("mul(self, hardsigmoid(self))");
  op("hardshrink").shapeFromAten().decomposesTo("where(le(abs(self), lambd), 0, self)");
  op("softshrink").shapeFromAten().decomposesTo([](const Decomposition& in) {
    return in[0] - call("clamp", in[0], -parameter(in), in[1]);
  });
}

}  // namespace torchgraft::ops
