// Writes at positions that only the data knows. They happen in the order in which ATen's do on one thread.
#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

using tensor::Reducer;

void requireDimensions(const Operands& operands) {
  require(operands.tensor(0).rank() > 0 && operands.tensor(2).rank() > 0, "an operand has no dimensions");
}

Tensor update(const Lowering& in, Tensor table, const Selection& selection, Tensor values, Reducer reducer) {
  require(table.dtype() != DType::Bool || reducer == Reducer::Last, "arithmetic on bools is left to ATen");
  return in.program().scatter(table, selection, values, reducer);
}

/// Of `scatter` and its kin: a number, or as much of a tensor as there are indices.
Tensor scatteredValues(const Lowering& in) {
  Tensor values = in[3];
  const Sizes sizes = in.sizesOf(2);
  require(product(sizes) != 0 && in.tensor(2).rank() == in.tensor(0).rank(),
          "ATen does not check an empty index");
  require(!in.isTensor(3) || values.rank() == std::ssize(sizes), "the values have no dimensions");
  for (int64_t dim = 0; dim < values.rank(); ++dim) {
    const Size size = values.sizes()[dim];
    if (in.assumptions().guardEqualForLayout(size, sizes[dim])) tensor::requireEqual(size, sizes[dim]);
    in.assumptions().guardLess(size, sizes[dim]);
    if (size != sizes[dim]) values = narrow(values, dim, 0, sizes[dim]);
  }
  return values;
}

auto scatter(Reducer reducer) {
  return [reducer](const Lowering& in) {
    const Tensor values = scatteredValues(in);
    return update(in, in[0], elementwiseIndex(in), values, reducer);
  };
}

Tensor scatterReduce(const Lowering& in) {
  const std::string name = namedConstant(in, "reduce").toStringRef();
  const Reducer reducer = name.ends_with("max")   ? Reducer::Max
                          : name.ends_with("min") ? Reducer::Min
                          : name == "prod"        ? Reducer::Product
                                                  : Reducer::Sum;
  const bool includesSelf = namedFlag(in, "include_self");
  const Tensor values = scatteredValues(in);
  const Selection selection = elementwiseIndex(in);
  const Tensor start =
      includesSelf ? in[0] : update(in, in[0], selection, identityOf(reducer, values), Reducer::Last);
  const Tensor totals = update(in, start, selection, values, reducer);
  if (name != "mean") return totals;
  require(isFloat(values.dtype()), "a mean of integers is left to ATen");
  const Tensor own = in.program().broadcast(values.constant(includesSelf ? 1 : 0), totals.sizes());
  return totals / atLeast(update(in, own, selection, values.constant(1), Reducer::Sum), 1);
}

/// Of `index_add` and `index_copy`, whose values have a slice for each index.
Tensor updateSlices(const Lowering& in, Tensor values, Reducer reducer) {
  require(in.tensor(2).rank() == 1 && values.rank() == in.tensor(0).rank(), "an operand has another rank");
  const int64_t dim = in.dim(1);
  const Selection selection = advancedIndex(in[0], {{dim, checkedIndex(in.operand(2), in.sizesOf(0)[dim])}});
  for (int64_t i = 0; i < values.rank(); ++i) tensor::requireEqual(values.sizes()[i], selection.sizes[i]);
  return update(in, in[0], selection, values, reducer);
}

Tensor indexAdd(const Lowering& in) {
  return updateSlices(in, in.constant(4).toScalar().equal(1) ? in[3] : in[3] * in[4], Reducer::Sum);
}

Tensor indexFill(const Lowering& in) {
  const int64_t dim = in.dim(1);
  const Tensor index = wrappedIndex(in.operand(2), in.sizesOf(0)[dim]);
  return update(in, in[0], advancedIndex(in[0], {{dim, index}}), in[3], Reducer::Last);
}

/// The position of the mask in `x[:, mask] = one value`, which selects without counting.
std::optional<int64_t> loneMask(const Operands& operands) {
  const torch::jit::Node* list = operands.node().input(1)->node();
  if (list->kind() != c10::prim::ListConstruct || list->inputs().empty()) return std::nullopt;
  const auto isNone = [](const torch::jit::Value* index) { return index->mustBeNone(); };
  const int64_t last = std::ssize(list->inputs()) - 1;
  const bool isOne = std::ranges::all_of(list->inputs().slice(0, last), isNone) &&
                     !isNone(list->input(last)) && graph::specOf(list->input(last)).dtype == at::kBool &&
                     operands.tensor(2).rank() == 0 && operands.tensor(2).dtype == operands.tensor(0).dtype &&
                     !operands.constant(3).toBool();
  return isOne ? std::optional(last) : std::nullopt;
}

Tensor putWhere(const Lowering& in, int64_t dim) {
  const Tensor mask = in.lowered(in.node().input(1)->node()->input(dim));
  Sizes sizes = mask.sizes();
  for (size_t i = 0; i < sizes.size(); ++i) tensor::requireEqual(sizes[i], in.sizesOf(0).at(dim + i));
  sizes.resize(in.sizesOf(0).size() - dim, 1);
  return select(in.program().reshape(mask, sizes), in[2], in[0]);
}

Tensor indexPut(const Lowering& in) {
  if (const auto dim = loneMask(in)) return putWhere(in, *dim);
  const Selection selection = listedIndex(in);
  require(in.tensor(2).rank() <= std::ssize(selection.sizes),
          "the values have more dimensions than they fill");
  require(product(selection.sizes) != 0, "ATen does not check the values for an empty index");
  return update(in, in[0], selection, in[2], in.constant(3).toBool() ? Reducer::Sum : Reducer::Last);
}

}  // namespace

void defineScatters(Definer& op) {
  op("scatter.src scatter.value").shapeFromAten(requireDimensions).lowersTo(scatter(Reducer::Last));
  op("scatter_add").shapeFromAten(requireDimensions).lowersTo(scatter(Reducer::Sum));
  op("scatter_reduce.two")
      .shapeFromAten(requireDimensions)
      .lowersTo(scatterReduce)
      .set(&OpDef::hasNoDerivative)
      .except("a mean of integers");
  op("index_add").shapeFromAten(requireDimensions).lowersTo(indexAdd);
  op("index_copy").shapeFromAten(requireDimensions).lowersTo([](const Lowering& in) {
    return updateSlices(in, in[3], Reducer::Last);
  });
  op("index_fill.int_Scalar").shapeFromAten(requireDimensions).lowersTo(indexFill);
  op("index_put index_put.hacked_twin")
      .shapeFromAten([](const Operands& operands) {
        if (!loneMask(operands)) requireIntegerIndices(operands);
      })
      .lowersTo(indexPut)
      .except("masks, unless one of them assigns one value");
}

}  // namespace torchgraft::ops
