// Running sums, and the positions of extrema.
#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

using tensor::Reducer;

struct Extremum {
  Tensor value;
  Tensor position;
};

/// The first NaN, or else the first of the largest or smallest elements.
Extremum search(const Lowering& in, Reducer reducer) {
  Tensor x = in.operand(0);
  require(product(x.sizes()) != 0, "there is nothing to reduce");
  const bool isFlat = x.rank() == 0 || in.isNone(1);
  if (isFlat) x = in.program().reshape(x, {product(x.sizes())});
  const int64_t dim = isFlat ? 0 : in.dim(1);
  const Size size = x.sizes()[dim];
  require(in.assumptions().guardLess(size, INT32_MAX), "the dimension is too long");
  const Tensor value = in.reduce(reducer, x, {dim});
  const Tensor positions = along(in.iota(size), dim, x).cast(DType::Int32);
  const Tensor first = in.reduce(Reducer::Min, select(eq(x, value) | ne(x, x), positions, INT32_MAX), {dim});
  const Tensor chosen = in.isDifferentiated()
                            ? in.program().reduce(Reducer::Sum, select(eq(positions, first), x, 0), {dim})
                            : value;
  return {in.withResultRank(in.program().differentiatedAs(value, chosen)),
          in.withResultRank(first.cast(DType::Int64))};
}

Tensor runningSum(const Lowering& in) {
  require(in.tensor(0).rank() > 0 && in.resultType() != DType::Bool,
          "there is no dimension, or the sums are bools");
  return in.program().scan(in[0], in.dim(1));
}

}  // namespace

void defineSearches(Definer& op) {
  for (const Reducer reducer : {Reducer::Max, Reducer::Min}) {
    const std::string name(nameOf(reducer));
    op("arg" + name).shapeFromAten().lowersTo([reducer](const Lowering& in) {
      return search(in, reducer).position;
    });
    op(name + ".dim").shapeFromAten().set(&OpDef::lowering, [reducer](const Lowering& in) {
      const auto [value, position] = search(in, reducer);
      return std::vector{value, position};
    });
  }
  op("cumsum").shapeFromAten().lowersTo(runningSum);
}

}  // namespace torchgraft::ops
