// Views, as index arithmetic.
//
// Whether ATen copies for a reshape or contiguous() was decided on the example's strides. So a plan also
// assumes what those depend on: which dimensions a reshape keeps apart, and whether a slice leaves gaps.
#include "csrc/shape/spec.h"
#include "passes/lower/context.h"

namespace torchgraft::passes {
namespace {

using kernel::Size;
using kernel::Sizes;
using kernel::Tensor;
using In = const NodeContext&;

/// Puts in the place of a -1 what makes the product `count`.
Sizes inferred(In in, Sizes sizes, const Size& count) {
  for (Size& size : sizes) size = in.extent(size);
  if (const auto open = std::ranges::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    *open = in.extent(in.divide(count, product(sizes)));
  }
  return sizes;
}

Tensor reshapeTo(In in, const Sizes& sizes) {
  const Tensor x = in.operand(0);
  Size before = 1;
  for (const Size& old : x.sizes()) {
    before *= old;
    Size after = 1;
    for (const Size& size : sizes) {
      after *= size;
      if (in.assumptions().isEqual(before, after)) kernel::requireEqual(before, after);
    }
  }
  return in.program().reshape(x, sizes);
}

/// Replaces the dimensions from `first` to `last` by what `change` makes of their product.
Tensor regroup(In in, int64_t first, int64_t last, const std::function<Sizes(const Size&)>& change) {
  Sizes sizes = in.sizesOf(0);
  if (sizes.empty()) sizes = {1};
  const Sizes group = change(kernel::product({sizes.begin() + first, sizes.begin() + last + 1}));
  sizes.insert(sizes.erase(sizes.begin() + first, sizes.begin() + last + 1), group.begin(), group.end());
  return reshapeTo(in, sizes);
}

Tensor swapDims(In in, int64_t a, int64_t b) {
  std::vector<size_t> order(in.tensor(0).rank());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() > 1) std::swap(order[a], order[b]);
  return in.program().permute(in.operand(0), order);
}

Tensor permute(In in) {
  const auto wrap = [&](int64_t dim) {
    return static_cast<size_t>(shape::wrapDim(dim, in.tensor(0).rank()));
  };
  return in.program().permute(in.operand(0), c10::fmap(in.constant(1).toIntVector(), wrap));
}

Tensor expandTo(In in, Sizes sizes) {
  const Sizes old = in.sizesOf(0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (in.extent(sizes[i]) == -1) sizes[i] = old[i + old.size() - sizes.size()];
  }
  return in.program().broadcast(in.operand(0), sizes);
}

/// Counts a negative position from the end.
Size positionIn(In in, size_t operand, const Size& size) {
  const Size position = in.numbers(operand)[0];
  return in.assumptions().isLess(position, 0) ? position + size : position;
}

Tensor part(In in, const Size& start, const Size& length, int64_t step = 1) {
  const Size size = in.sizesOf(0)[in.dim(1)];
  in.assumptions().isLess(start, 0);
  in.assumptions().isLess(size, start + (length - 1) * step + 1);
  if (in.extent(length) != 1) in.assumptions().isEqual(length * step, size);
  // A last step that overshoots may or may not end where a gap in the operand does.
  if (step > 1 && !shape::metaTensor(in.tensor(0)).is_non_overlapping_and_dense() && in.extent(length) != 1 &&
      in.assumptions().isLess(size, length * step))
    in.assumptions().fixAll();
  return narrow(in.operand(0), in.dim(1), start, length, step);
}

Tensor slice(In in) {
  const Size size = in.sizesOf(0)[in.dim(1)];
  const auto bound = [&](size_t operand, const Size& lowest, const Size& otherwise) -> Size {
    if (in.isNone(operand)) return otherwise;
    const Size position = positionIn(in, operand, size);
    if (in.assumptions().isLess(position, lowest)) return lowest;
    return in.assumptions().isLess(size, position) ? size : position;
  };
  const Size start = bound(2, 0, 0);
  const Size span = bound(3, start, size) - start;
  const int64_t step = in.constant(4).toInt();
  return part(in, start, in.divide(span - 1, step) + 1, step);
}

std::vector<Tensor> constantChunk(In in) {
  const int64_t dim = shape::wrapDim(in.node().i(c10::attr::dim), in.tensor(0).rank());
  in.fixed(in.sizesOf(0)[dim]);
  int64_t start = 0;
  return c10::fmap(in.node().outputs(), [&](const torch::jit::Value* output) {
    const int64_t length = shape::specOf(output).sizes[dim];
    return narrow(in.operand(0), dim, std::exchange(start, start + length), length);
  });
}

}  // namespace

Tensor narrow(Tensor x, int64_t dim, const Size& start, const Size& length, int64_t step) {
  Sizes sizes = x.sizes();
  kernel::IndexMap indices = kernel::identityMap(sizes.size());
  sizes[dim] = length;
  indices[dim].offset = start;
  indices[dim].strides[dim] = length == 1 ? 0 : step;
  return x.program->view(x, sizes, std::move(indices));
}

Tensor selectView(In in) {
  return in.withResultRank(part(in, positionIn(in, 2, in.sizesOf(0)[in.dim(1)]), 1));
}

void addViewLowerings(LoweringTable& table) {
  table.define("t", [](In in) { return swapDims(in, 0, 1); });
  table.define("transpose.int", [](In in) { return swapDims(in, in.dim(1), in.dim(2)); });
  table.define("permute", permute);
  table.define("expand", [](In in) { return expandTo(in, in.numbers(1)); });
  table.define("expand_as", [](In in) { return expandTo(in, in.sizesOf(1)); });
  table.define("slice.Tensor", slice);
  table.define("narrow",
               [](In in) { return part(in, positionIn(in, 2, in.sizesOf(0)[in.dim(1)]), in.numbers(3)[0]); });
  table.add("prim::ConstantChunk", constantChunk);

  table.define("squeeze squeeze.dim squeeze.dims unsqueeze",
               [](In in) { return in.withResultRank(in.operand(0)); });
  table.define("view reshape",
               [](In in) { return reshapeTo(in, inferred(in, in.numbers(1), product(in.sizesOf(0)))); });
  table.define("view_as reshape_as", [](In in) { return reshapeTo(in, in.sizesOf(1)); });
  table.define("flatten.using_ints", [](In in) {
    return regroup(in, in.dim(1), in.dim(2), [](const Size& count) { return Sizes{count}; });
  });
  table.define("unflatten.int", [](In in) {
    return regroup(in, in.dim(1), in.dim(1),
                   [&](const Size& count) { return inferred(in, in.numbers(2), count); });
  });
}

}  // namespace torchgraft::passes
