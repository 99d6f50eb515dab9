#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

void requireIndices(const TensorSpec& indices, const TensorSpec& table) {
  require(indices.dtype == at::kLong || indices.dtype == at::kInt, "the indices are not int32 or int64");
  require(table.rank() > 0 && table.device == indices.device,
          "the table has no dimensions, or is on another device");
}

TensorSpec indexSelectShape(const Operands& operands) {
  TensorSpec table = operands.tensor(0);
  const TensorSpec indices = operands.tensor(2);
  requireIndices(indices, table);
  require(indices.rank() == 1, "the indices are not a vector");
  table.sizes[wrapDim(operands.constant(1).toInt(), table.rank())] = indices.sizes[0];
  return table.withSizes(table.sizes);
}

TensorSpec gatherShape(const Operands& operands) {
  const TensorSpec table = operands.tensor(0);
  const TensorSpec indices = operands.tensor(2);
  require(indices.dtype == at::kLong && indices.rank() == table.rank(),
          "the indices are not int64 of the table's rank");
  requireIndices(indices, table);
  const int64_t along = wrapDim(operands.constant(1).toInt(), table.rank());
  for (int64_t dim = 0; dim < table.rank(); ++dim)
    require(dim == along || indices.sizes[dim] <= table.sizes[dim], "the indices are too many");
  return table.withSizes(indices.sizes);
}

TensorSpec embeddingShape(const Operands& operands) {
  const TensorSpec table = operands.tensor(0);
  TensorSpec indices = operands.tensor(1);
  requireIndices(indices, table);
  require(table.rank() == 2, "the table is not a matrix");
  indices.sizes.push_back(table.sizes[1]);
  return table.withSizes(indices.sizes);
}

Tensor takeAlong(Tensor table, int64_t dim, Tensor index) {
  return indexWith(table, {{dim, checkedIndex(index, table.sizes()[dim])}});
}

Tensor embedding(const Lowering& in) {
  const Tensor rows = takeAlong(in.operand(0), 0, in.operand(1));
  if (!in.isDifferentiated() || !in.tensor(0).requiresGrad) return rows;
  require(!namedFlag(in, "scale_grad_by_freq") && !namedFlag(in, "sparse"),
          "the gradient is scaled, or sparse");
  const int64_t padding = namedConstant(in, "padding_idx").toInt();
  if (padding < 0) return rows;
  Sizes sizes = in.sizesOf(1);
  sizes.emplace_back(1);
  return in.program().differentiatedAs(
      rows, select(eq(in.program().reshape(in.operand(1, DType::Int64), sizes), padding), 0, rows));
}

Tensor oneHot(const Lowering& in) {
  const Size classes = in.extent(in.numbers(1)[0]);
  Sizes sizes = in.sizesOf(0);
  sizes.emplace_back(1);
  return eq(in.program().reshape(checkedIndex(in.operand(0), classes), sizes), in.iota(classes))
      .cast(DType::Int64);
}

void requireClasses(const Operands& operands) {
  require(operands.constant(1).toInt() > 0, "the data decides the number of classes");
}

Tensor embeddingBag(const Lowering& in) {
  constexpr int64_t kSum = 0;
  constexpr int64_t kMean = 1;
  const int64_t mode = in.constant(4).toInt();
  const Size bags = in.extent(in.sizesOf(2)[0] - (in.constant(7).toBool() ? 1 : 0));
  require((mode == kSum || mode == kMean) && namedConstant(in, "padding_idx").isNone(), "the bags need ATen");
  require(in.tensor(1).rank() == 1 && bags != 0, "the indices are not a vector, or there are no bags");
  require(in.tensor(0).sizes.back() != 0, "on empty rows, some of ATen's kernels raise");
  Program& program = in.program();
  const Size count = in.sizesOf(1)[0];
  Tensor rows = takeAlong(in.operand(0), 0, in.operand(1));
  if (!in.isNone(6)) rows = rows * program.reshape(in[6], {count, 1});

  // The bags must begin at 0, follow one another, and end with the indices.
  Tensor bounds = in.operand(2, DType::Int64);
  if (!in.constant(7).toBool())
    bounds = program.concat({bounds, program.broadcast(bounds.constant(count), {1})}, 0, {1});
  const auto boundsFrom = [&](const Size& first, int64_t step) {
    return program.view(bounds, {bags}, {{first, {step}}});
  };
  const Tensor end = boundsFrom(1, 1);
  const Tensor isWhole = eq(boundsFrom(0, 0), 0) & eq(boundsFrom(bags, 0), count);
  const Tensor begin = require(isWhole & (boundsFrom(0, 1) >= 0) & (boundsFrom(0, 1) <= end) & (end <= count),
                               boundsFrom(0, 1));

  const Tensor sums = program.sumSegments(rows, begin, end);
  return mode == kSum ? sums : sums / program.reshape(atLeast(end - begin, 1).cast(sums.dtype()), {bags, 1});
}

}  // namespace

void defineGathers(Definer& op) {
  op("embedding").shape(embeddingShape).lowersTo(embedding);
  op("index_select").shape(indexSelectShape).lowersTo([](const Lowering& in) {
    return takeAlong(in.operand(0), in.dim(1), in.operand(2));
  });
  op("gather").shape(gatherShape).lowersTo([](const Lowering& in) {
    return take(in.operand(0), elementwiseIndex(in));
  });
  op("index.Tensor")
      .shapeFromAten(requireIntegerIndices)
      .lowersTo([](const Lowering& in) { return take(in.operand(0), listedIndex(in)); })
      .except("masks");
  op("one_hot").shapeFromAten(requireClasses).lowersTo(oneHot).except("no number of classes");
  op("embedding_bag embedding_bag.padding_idx")
      .shapeFromAten()
      .lowersTo(embeddingBag)
      .set(&OpDef::hasNoDerivative)
      .except("`mode=\"max\"`, a `padding_idx`");
}

}  // namespace torchgraft::ops
