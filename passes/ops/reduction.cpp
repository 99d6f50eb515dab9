#include "passes/ops/families.h"
#include "passes/ops/gradients.h"
#include "passes/ops/statistics.h"

namespace torchgraft::ops {
namespace {

using tensor::Reducer;

TensorSpec reduced(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  const std::vector<int64_t> dims = reducedDims(operands);
  const bool keepsDims = namedFlag(operands, "keepdim");
  std::vector<int64_t> sizes;
  for (int64_t dim = 0; dim < self.rank(); ++dim) {
    const bool isReduced = std::ranges::binary_search(dims, dim);
    if (!isReduced || keepsDims) sizes.push_back(isReduced ? 1 : self.sizes[dim]);
  }
  return self.withSizes(sizes);
}

at::ScalarType requestedType(const Operands& operands, at::ScalarType otherwise) {
  return namedConstant(operands, "dtype").toOptional<at::ScalarType>().value_or(otherwise);
}

TensorSpec requireFloat(TensorSpec spec) {
  require(c10::isFloatingType(spec.dtype), "the operator is compiled only for floats");
  return spec;
}

TensorSpec sumShape(const Operands& operands) {
  const TensorSpec result = reduced(operands);
  const auto isIntegral = [](at::ScalarType dtype) {
    return c10::isIntegralType(dtype, /*includeBool=*/true);
  };
  const at::ScalarType dtype = requestedType(operands, isIntegral(result.dtype) ? at::kLong : result.dtype);
  require(!result.requiresGrad || !isIntegral(dtype), "autograd refuses an integer sum");
  return withDType(result, dtype);
}

TensorSpec meanShape(const Operands& operands) {
  const TensorSpec result = requireFloat(reduced(operands));
  require(requestedType(operands, result.dtype) == result.dtype, "a reduction converts its operand");
  return result;
}

TensorSpec extremumShape(const Operands& operands) {
  require(c10::multiply_integers(operands.tensor(0).sizes) > 0, "there is nothing to reduce");
  return reduced(operands);
}

TensorSpec truthValueShape(const Operands& operands) {
  require(operands.tensor(0).dtype != at::kByte, "the result would be uint8");
  return withDType(extremumShape(operands), at::kBool);
}

TensorSpec varianceShape(const Operands& operands) {
  extremumShape(operands);
  return requireFloat(reduced(operands));
}

TensorSpec softmaxShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  reducedDims(operands);
  require(!namedFlag(operands, "half_to_float"), "softmax converts its result");
  return requireFloat(withDType(self.withSizes(self.sizes), requestedType(operands, self.dtype)));
}

/// On bools, as for `any` and `all`, the maximum is the logical or. So is ATen's sum.
auto reduction(Reducer reducer) {
  return [reducer](const Lowering& in) {
    require(reducer == Reducer::Sum || tensor::product(in.sizesOf(0)) != 0, "there is nothing to reduce");
    const Reducer actual = reducer == Reducer::Sum && in.resultType() == DType::Bool ? Reducer::Max : reducer;
    const Tensor x = in[0];
    const Tensor y = in.reduce(actual, x, reducedDims(in));
    // The extremum of a lone element is that element, but a NaN still has no slope.
    const bool isLoneExtremum = actual != Reducer::Sum && isFloat(x.dtype()) && y.sizes() == x.sizes();
    return in.withResultRank(isLoneExtremum ? withSlopes(y, {{x, select(ne(x, x), x, 1)}}) : y);
  };
}

/// `op` of `operand` over the node's dimensions, with the node's keepdim.
Expr over(const Decomposition& in, const char* op, const Expr& operand) {
  return call(op, operand, reducedDims(in), namedFlag(in, "keepdim"));
}

/// Summing float32 in float64 keeps the mean of equal elements exact, as a hand-written normalization needs.
Expr mean(const Decomposition& in) {
  const at::ScalarType dtype = in.wideFloat().dtype;
  const Expr count = countOf(in[0], reducedDims(in));
  if (dtype == at::kDouble) return over(in, "sum", in[0]) / count;
  const Expr total = over(in, "sum", call("to.dtype", in[0], at::kDouble));
  const Expr rounded = call("to.dtype", total, dtype);  // ATen divides this, which may have overflowed.
  return where(call("eq", call("abs", rounded), kInfinity), rounded / count,
               call("to.dtype", total / count, dtype));
}

/// In float64, as ATen computes it: squares overflow long before a deviation does.
Expr variance(const Decomposition& in) {
  const TensorSpec self = in.wideFloat();
  const Dims dims = reducedDims(in);
  const c10::IValue correction = namedConstant(in, "correction");
  const bool isUnbiased = namedConstant(in, "unbiased").toOptional<bool>().value_or(true);
  const double lost = correction.isNone() ? (isUnbiased ? 1 : 0) : correction.toScalar().toDouble();
  double count = 1;
  for (const int64_t dim : dims) count *= static_cast<double>(self.sizes[dim]);
  require(count > lost, "ATen warns of too few degrees of freedom");
  // guardSeveral() covers a symbolic count. Subtracting a float makes the plan assume its value.
  const Expr amount = lost == 0 || lost == 1 ? Expr(static_cast<int64_t>(lost)) : Expr(lost);
  const Expr deviations = call("to.dtype", in[0], at::kDouble) - exactMean(in[0], self, dims).average;
  const Expr squares = over(in, "sum", call("square", deviations));
  return (self.dtype == at::kDouble ? bailOutIf(squares, call("gt", squares, 1e290)) : squares) /
         (countOf(in[0], dims) - amount);
}

Expr norm(const Decomposition& in, double order) {
  const Dims sizes = in.wideFloat().sizes;
  require(namedConstant(in, "dtype").isNone(), "the norm converts its operand");
  // ATen does not square a lone element, which could overflow.
  if (std::ranges::all_of(reducedDims(in), [&](int64_t dim) { return sizes[dim] == 1; }) && order == 2)
    return over(in, "sum", call("abs", in[0]));
  if (order == 2) return rootOfSquares(over(in, "sum", call("square", in[0])));
  require(order == 1 || std::isinf(order), "a general norm is left to ATen");
  return over(in, order == 1 ? "sum" : order > 0 ? "amax" : "amin", call("abs", in[0]));
}

/// ATen treats a lone element in its own way.
void guardSeveral(torch::jit::Node& node, symbolic::SizeTracker& tracker) {
  tracker.guardOperandValues(node);
  const Sizes sizes = tracker.sizesOf(node.input(0));
  tracker.guardLess(1,
                    product(c10::fmap(reducedDims(Operands(node)), [&](int64_t dim) { return sizes[dim]; })));
}

Expr logSumExp(const Decomposition& in) {
  in.wideFloat();
  const Expr top = detached(call("amax", in[0], reducedDims(in), true));
  const Expr shift = where(call("eq", call("abs", top), kInfinity), 0, top);
  return call("log", over(in, "sum", call("exp", in[0] - shift))) +
         (namedFlag(in, "keepdim") ? shift : call("squeeze", shift, reducedDims(in)));
}

auto softmax(bool isLogarithm) {
  return [isLogarithm](const Decomposition& in) {
    const at::ScalarType dtype = requestedType(in, in.tensor(0).dtype);
    require((dtype == at::kFloat || dtype == at::kDouble) && !namedFlag(in, "half_to_float"),
            "the result is not float32 or float64");
    const Expr x = dtype == in.tensor(0).dtype ? in[0] : call("to.dtype", in[0], dtype);
    const Expr shifted = x - detached(call("amax", x, reducedDims(in), true));
    const Expr e = call("exp", shifted);
    const Expr total = call("sum", e, reducedDims(in), true);
    return isLogarithm ? shifted - call("log", total) : e * call("reciprocal", total);
  };
}

}  // namespace

void defineReductions(Definer& op) {
  op("sum sum.dim_IntList").shape(sumShape).lowersTo(reduction(Reducer::Sum));
  op("amax max").shape(extremumShape).lowersTo(reduction(Reducer::Max));
  op("amin min").shape(extremumShape).lowersTo(reduction(Reducer::Min));
  op("any any.dim").shape(truthValueShape).lowersTo(reduction(Reducer::Max));
  op("all all.dim").shape(truthValueShape).lowersTo(reduction(Reducer::Min));

  const std::vector<std::string> correction{"correction"};
  op("mean mean.dim").shape(meanShape).decomposesTo(mean);
  op("var var.dim var.correction")
      .set(&OpDef::fixedNumbers, correction)
      .shape(varianceShape)
      .decomposesTo([](const Decomposition& in) { return call("type_as", variance(in), in[0]); });
  op("std std.dim std.correction")
      .set(&OpDef::fixedNumbers, correction)
      .shape(varianceShape)
      .decomposesTo(
          [](const Decomposition& in) { return call("type_as", rootOfSquares(variance(in)), in[0]); });
  op("norm.Scalar norm.ScalarOpt_dim linalg_vector_norm")
      .shapeFromAten()
      .decomposesTo([](const Decomposition& in) {
        return norm(in, in.isNone(1) ? 2 : in.constant(1).toScalar().toDouble());
      })
      .except("orders other than 1, 2 and ±infinity");
  op("frobenius_norm.dim").shapeFromAten().decomposesTo([](const Decomposition& in) { return norm(in, 2); });

  op("var var.dim var.correction std std.dim std.correction norm.Scalar norm.ScalarOpt_dim "
     "linalg_vector_norm "
     "frobenius_norm.dim")
      .set(&OpDef::guardChecks, &guardSeveral);

  op("logsumexp").shapeFromAten().decomposesTo(logSumExp);
  op("softmax.int _softmax").shape(softmaxShape).decomposesTo(softmax(/*isLogarithm=*/false));
  op("log_softmax.int _log_softmax").shape(softmaxShape).decomposesTo(softmax(/*isLogarithm=*/true));
}

}  // namespace torchgraft::ops
