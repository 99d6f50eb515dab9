// Views, as index arithmetic.
//
// Whether ATen copies for a reshape or contiguous() was decided on the example's strides. So a plan also
// assumes what those depend on: which dimensions a reshape keeps apart, and whether a slice leaves gaps.
#include <ATen/TensorUtils.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "csrc/ops/untracked.h"
#include "csrc/symbolic/pieces.h"
#include "csrc/tensor/slicing.h"
#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

std::vector<TensorSpec> viewShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  return c10::fmap(runView(operands, self), [&](const at::Tensor& result) {
    require(std::ranges::all_of(result.sizes(), [](int64_t size) { return size >= 0; }),
            "a size is negative");
    return TensorSpec{self.dtype,  result.sizes().vec(), result.strides().vec(),
                      self.device, self.requiresGrad,    Aliasing::View};
  });
}

/// A view where the strides allow one, and otherwise a contiguous copy.
std::vector<TensorSpec> reshapeShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  const auto sizes = runView(operands, self.withSizes(self.sizes)).front().sizes().vec();
  const bool isView = at::detail::computeStride(self.sizes, self.strides, at::IntArrayRef(sizes)).has_value();
  return isView ? viewShape(operands) : std::vector{self.withSizes(sizes)};
}

/// Puts in the place of a -1 what makes the product `count`.
Sizes inferred(const Lowering& in, Sizes sizes, const Size& count) {
  for (Size& size : sizes) size = in.extent(size);
  if (const auto open = std::ranges::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    *open = in.extent(in.divide(count, product(sizes)));
  }
  return sizes;
}

Tensor reshapeTo(const Lowering& in, const Sizes& sizes) {
  const Tensor x = in.operand(0);
  Size before = 1;
  for (const Size& old : x.sizes()) {
    before *= old;
    Size after = 1;
    for (const Size& size : sizes) {
      after *= size;
      if (in.assumptions().guardEqualForLayout(before, after)) tensor::requireEqual(before, after);
    }
  }
  return in.program().reshape(x, sizes);
}

/// Replaces the dimensions from `first` to `last` by what `change` makes of their product.
Tensor regroup(const Lowering& in, int64_t first, int64_t last,
               const std::function<Sizes(const Size&)>& change) {
  Sizes sizes = in.sizesOf(0);
  if (sizes.empty()) sizes = {1};
  const Sizes group = change(tensor::product({sizes.begin() + first, sizes.begin() + last + 1}));
  sizes.insert(sizes.erase(sizes.begin() + first, sizes.begin() + last + 1), group.begin(), group.end());
  return reshapeTo(in, sizes);
}

Tensor swapDims(const Lowering& in, int64_t a, int64_t b) {
  std::vector<size_t> order(in.tensor(0).rank());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() > 1) std::swap(order[a], order[b]);
  return in.program().permute(in.operand(0), order);
}

Tensor permute(const Lowering& in) {
  const auto wrap = [&](int64_t dim) { return static_cast<size_t>(wrapDim(dim, in.tensor(0).rank())); };
  return in.program().permute(in.operand(0), c10::fmap(in.constant(1).toIntVector(), wrap));
}

Tensor expandTo(const Lowering& in, Sizes sizes) {
  const Sizes old = in.sizesOf(0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (in.extent(sizes[i]) == -1) sizes[i] = old[i + old.size() - sizes.size()];
  }
  return in.program().broadcast(in.operand(0), sizes);
}

/// Counts a negative position from the end.
Size positionIn(const Lowering& in, size_t operand, const Size& size) {
  const Size position = in.numbers(operand)[0];
  return in.assumptions().guardLess(position, 0) ? position + size : position;
}

/// One of the pieces into which a large tensor's rows are split.
Tensor piece(const Lowering& in, Tensor slice, int64_t dim) {
  const auto isPiece = [&](const torch::jit::Use& use) {
    return use.user->kind() == in.node().kind() || in.assumptions().placeholdersOf(*use.user) != nullptr;
  };
  const Sizes sizes = slice.sizes();
  const Size bytes = product(sizes) * bytesOf(slice.dtype());
  const bool pays = dim == slice.rank() - 1 && sizes.back().isConstant() &&
                    sizes.back() >= in.machine().chains.shortestRow &&
                    (!bytes.isConstant() || bytes >= in.machine().chains.largeBufferBytes);
  return pays && std::ranges::all_of(in.node().input(0)->uses(), isPiece) ? tensor::computedApart(slice)
                                                                          : slice;
}

Tensor part(const Lowering& in, const Size& start, const Size& length, int64_t step = 1) {
  const Size size = in.sizesOf(0)[in.dim(1)];
  in.assumptions().guardLess(start, 0);
  in.assumptions().guardLess(size, start + (length - 1) * step + 1);
  if (in.extent(length) != 1) in.assumptions().guardEqualForLayout(length * step, size);
  // A last step that overshoots may or may not end where a gap in the operand does.
  if (step > 1 && !metaTensor(in.tensor(0)).is_non_overlapping_and_dense() && in.extent(length) != 1 &&
      in.assumptions().guardLess(size, length * step))
    in.assumptions().guardAllValues();
  return narrow(in.operand(0), in.dim(1), start, length, step);
}

Tensor slice(const Lowering& in) {
  const Size size = in.sizesOf(0)[in.dim(1)];
  const auto bound = [&](size_t operand, const Size& lowest, const Size& otherwise) -> Size {
    if (in.isNone(operand)) return otherwise;
    const Size position = positionIn(in, operand, size);
    if (in.assumptions().guardLess(position, lowest)) return lowest;
    return in.assumptions().guardLess(size, position) ? size : position;
  };
  const Size start = bound(2, 0, 0);
  const Size span = bound(3, start, size) - start;
  const int64_t step = in.constant(4).toInt();
  return part(in, start, in.divide(span - 1, step) + 1, step);
}

std::vector<Tensor> constantChunk(const Lowering& in) {
  const int64_t dim = wrapDim(in.node().i(c10::attr::dim), in.tensor(0).rank());
  const Size size = in.sizesOf(0)[dim];
  const size_t count = in.node().outputs().size();
  const Size usual =
      in.assumptions().resolve(symbolic::chunkLength(in.assumptions(), size, static_cast<int64_t>(count)));
  std::vector<Tensor> chunks;
  Size start = 0;
  for (const Size& length : symbolic::piecesOf(in.assumptions(), size, usual, count))
    chunks.push_back(
        piece(in, narrow(in.operand(0), dim, std::exchange(start, start + length), in.extent(length)), dim));
  return chunks;
}

/// Whether a size is 1 decides the rank of the result.
Tensor squeeze(const Lowering& in) {
  const Sizes sizes = in.sizesOf(0);
  for (const int64_t dim : reducedDims(in)) in.assumptions().guardLess(1, sizes[dim]);
  return in.withResultRank(in.operand(0));
}

/// At a position that is not known when the plan is made, it is a gather.
Tensor selectAlong(const Lowering& in) {
  const int64_t dim = in.dim(1);
  if (torch::jit::toIValue(in.node().input(2)))
    return in.withResultRank(part(in, positionIn(in, 2, in.sizesOf(0)[dim]), 1));
  return indexWith(in.operand(0), {{dim, wrappedIndex(in.operand(2), in.sizesOf(0)[dim])}});
}

void registerUntracked() {
  const auto untrack = [](torch::jit::Stack& stack) {
    stack.back() = stack.back().toTensor().variable_data();
  };
  const torch::jit::RegisterOperators registration({torch::jit::Operator(
      c10::str(kUntracked, "(Tensor(a) self) -> Tensor(a)"), untrack, c10::AliasAnalysisKind::FROM_SCHEMA)});
}

TensorSpec untrackedShape(const Operands& operands) {
  TensorSpec self = operands.tensor(0);
  self.requiresGrad = false;
  self.aliasing = Aliasing::View;
  return self;
}

}  // namespace

void defineViews(Definer& op) {
  op("t").shape(viewShape).lowersTo([](const Lowering& in) { return swapDims(in, 0, 1); });
  op("transpose.int").shape(viewShape).lowersTo([](const Lowering& in) {
    return swapDims(in, in.dim(1), in.dim(2));
  });
  op("detach")
      .shape([](const Operands& operands) {
        TensorSpec result = viewShape(operands).front();
        result.requiresGrad = false;
        return result;
      })
      .lowersTo([](const Lowering& in) { return in.program().detached(in.operand(0)); });
  op("permute").shape(viewShape).lowersTo(permute);
  op("expand broadcast_to").shape(viewShape).lowersTo([](const Lowering& in) {
    return expandTo(in, in.numbers(1));
  });
  op("expand_as").shape(viewShape).lowersTo([](const Lowering& in) { return expandTo(in, in.sizesOf(1)); });

  op("slice.Tensor").set(&OpDef::needsStableNumbers).shape(viewShape).lowersTo(slice);
  op("narrow").set(&OpDef::needsStableNumbers).shape(viewShape).lowersTo([](const Lowering& in) {
    return piece(in, part(in, positionIn(in, 2, in.sizesOf(0)[in.dim(1)]), in.numbers(3)[0]), in.dim(1));
  });
  op("select.int").set(&OpDef::runTimeIndex, 2).shape(viewShape).lowersTo(selectAlong);
  op("prim::ConstantChunk").shape(viewShape).set(&OpDef::lowering, &constantChunk);
  registerUntracked();
  op(kUntracked).shape(untrackedShape).lowersTo([](const Lowering& in) { return in.operand(0); });

  const auto toListedSizes = [](const Lowering& in) {
    return reshapeTo(in, inferred(in, in.numbers(1), product(in.sizesOf(0))));
  };
  const auto toOtherSizes = [](const Lowering& in) { return reshapeTo(in, in.sizesOf(1)); };
  op("view").shape(viewShape).lowersTo(toListedSizes);
  op("reshape").shape(reshapeShape).lowersTo(toListedSizes);
  op("view_as").shape(viewShape).lowersTo(toOtherSizes);
  op("reshape_as").shape(reshapeShape).lowersTo(toOtherSizes);
  op("squeeze squeeze.dim squeeze.dims").shape(viewShape).lowersTo(squeeze);
  op("unsqueeze").shape(viewShape).lowersTo([](const Lowering& in) {
    return in.withResultRank(in.operand(0));
  });
  op("flatten.using_ints").shape(reshapeShape).lowersTo([](const Lowering& in) {
    return regroup(in, in.dim(1), in.dim(2), [](const Size& count) { return Sizes{count}; });
  });
  op("unflatten.int").shape(viewShape).lowersTo([](const Lowering& in) {
    return regroup(in, in.dim(1), in.dim(1),
                   [&](const Size& count) { return inferred(in, in.numbers(2), count); });
  });
}

}  // namespace torchgraft::ops
