// The distances between the rows of two matrices.
#include <numeric>

#include "passes/ops/families.h"
#include "passes/ops/gradients.h"
#include "passes/ops/linear.h"

namespace torchgraft::ops {
namespace {

using tensor::Reducer;

Tensor transposed(Tensor x) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.back());
  return x.program->permute(x, order);
}

Tensor unsqueezed(Tensor x, int64_t fromEnd) {
  Sizes sizes = x.sizes();
  sizes.insert(sizes.end() - fromEnd, 1);
  return x.program->reshape(x, sizes);
}

Tensor squareRoot(Tensor x) {
  const Tensor y = apply(Op::Sqrt, x);
  return x.program->notes() ? withSlopes(y, {{x, select(eq(y, 0), 0, 0.5 / y)}}) : y;
}

/// Whether ATen multiplies the square out, which cancels where two rows are close.
bool usesProduct(const Lowering& in) {
  constexpr int64_t kAlways = 1;
  constexpr int64_t kFewRows = 25;
  const int64_t mode = in.constant(3).toOptional<int64_t>().value_or(0);
  const auto isLong = [&](size_t side) {
    return in.assumptions().guardLess(kFewRows, in.sizesOf(side).end()[-2]);
  };
  return mode == kAlways || (mode == 0 && (isLong(0) || isLong(1)));
}

Tensor distances(const Lowering& in) {
  const double order = in.constant(2).toDouble();
  require(order == 1 || order == 2 || order == kInfinity, "a general norm is left to ATen");
  const Tensor a = in.operand(0);
  const Tensor b = in.operand(1);
  require(a.dtype() == b.dtype() && product(a.sizes()) * product(b.sizes()) != 0,
          "the operands differ in dtype, or one is empty");
  tensor::requireEqual(a.sizes().back(), b.sizes().back());
  if (order == 2 && usesProduct(in)) {
    const auto squares = [&](Tensor x) { return in.reduce(Reducer::Sum, x * x, {x.rank() - 1}); };
    return squareRoot(
        atLeast(multiplyMatrices(in, a * -2, transposed(b)) + squares(a) + transposed(squares(b)), 0));
  }

  // As (batch..., rows of a, coordinates, rows of b). Vectors run along the longer of the last two.
  Tensor columns = transposed(b);
  if (b.sizes().back() < b.sizes().end()[-2])
    columns = in.program().copy(columns, contiguousStrides(columns.sizes()));
  const Tensor gaps = unsqueezed(a, 0) - unsqueezed(columns, 2);
  const auto total = [&](Reducer reducer, Tensor x) {
    return in.withResultRank(in.reduce(reducer, x, {x.rank() - 2}));
  };
  if (order == 2) return squareRoot(total(Reducer::Sum, gaps * gaps));
  require(order == 1 || !in.isDifferentiated(), "the largest gap has no compiled derivative");
  // ATen's maximum passes over NaN. Its sum has no slope there, unlike `abs`.
  const Tensor lengths = abs(gaps);
  const Tensor isNumber = eq(gaps, gaps);
  return order == 1 ? total(Reducer::Sum, withSlopes(lengths, {{lengths, select(isNumber, 1, gaps)}}))
                    : total(Reducer::Max, select(isNumber, lengths, 0));
}

}  // namespace

void defineDistances(Definer& op) {
  op("cdist").shapeFromAten().lowersTo(distances).except("orders other than 1, 2 and infinity");
}

}  // namespace torchgraft::ops
