// Reads at positions that only the data knows. Each index is checked, and a bad one makes the plan give up.
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/shape/spec.h"
#include "passes/lower/context.h"

namespace torchgraft::passes {
namespace {

using kernel::DType;
using kernel::IndexMap;
using kernel::Size;
using kernel::Sizes;
using kernel::Tensor;
using In = const NodeContext&;

Tensor checked(Tensor index, const Size& size) {
  index = index.cast(DType::Int64);
  return require((index >= 0) & (index < size), index);
}

/// For the operators that count a negative index from the end.
Tensor wrapped(Tensor index, const Size& size) {
  index = index.cast(DType::Int64);
  return checked(select(index < 0, index + size, index), size);
}

/// NumPy's advanced indexing: the indices broadcast together, and their dimensions take the place of the
/// indexed ones if those are adjacent, or else go first.
Tensor indexWith(Tensor table, std::map<int64_t, Tensor> indices) {
  Sizes inserted;
  for (const auto& [dim, index] : indices) inserted = kernel::broadcastSizes(inserted, index.sizes());
  const int64_t first = indices.begin()->first;
  const int64_t place = indices.rbegin()->first - first + 1 == std::ssize(indices) ? first : 0;

  Sizes sizes;
  IndexMap position(table.rank(), {0, Sizes(table.rank() - indices.size() + inserted.size())});
  for (int64_t dim = 0; dim < table.rank(); ++dim) {
    if (indices.contains(dim)) continue;
    position[dim].strides[sizes.size() + (std::ssize(sizes) < place ? 0 : inserted.size())] = 1;
    sizes.push_back(table.sizes()[dim]);
  }
  for (auto& [dim, index] : indices) {
    Sizes padded = index.sizes();
    padded.resize(padded.size() + sizes.size() - place, 1);
    index = table.program->reshape(index, padded);
  }
  sizes.insert(sizes.begin() + place, inserted.begin(), inserted.end());
  return table.program->gather(table, sizes, std::move(position), indices, kernel::contiguousStrides(sizes));
}

Tensor takeAlong(Tensor table, int64_t dim, Tensor index) {
  return indexWith(table, {{dim, checked(index, table.sizes()[dim])}});
}

Tensor selectAlong(In in) {
  if (torch::jit::toIValue(in.node().input(2))) return selectView(in);
  const int64_t dim = in.dim(1);
  return indexWith(in.operand(0), {{dim, wrapped(in.operand(2), in.sizesOf(0)[dim])}});
}

Tensor index(In in) {
  std::map<int64_t, Tensor> indices;
  const auto list = in.node().input(1)->node()->inputs();
  for (int64_t dim = 0; dim < std::ssize(list); ++dim) {
    if (!list[dim]->mustBeNone()) indices[dim] = wrapped(in.lowered(list[dim]), in.sizesOf(0)[dim]);
  }
  shape::require(!indices.empty(), "there is no index");
  return indexWith(in.operand(0), std::move(indices));
}

Tensor gather(In in) {
  const Sizes sizes = in.sizesOf(2);
  const int64_t along = in.dim(1);
  IndexMap position(sizes.size(), {0, Sizes(sizes.size())});
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (dim == along) continue;
    position[dim].strides[dim] = 1;
    in.assumptions().isLess(in.sizesOf(0)[dim], sizes[dim]);
  }
  return in.program().gather(in.operand(0), sizes, std::move(position),
                             {{along, checked(in.operand(2), in.sizesOf(0)[along])}},
                             kernel::contiguousStrides(sizes));
}

Tensor embeddingBag(In in) {
  constexpr int64_t kSum = 0;
  constexpr int64_t kMean = 1;
  const int64_t mode = in.constant(4).toInt();
  const Size bags = in.extent(in.sizesOf(2)[0] - (in.constant(7).toBool() ? 1 : 0));
  shape::require((mode == kSum || mode == kMean) && shape::namedConstant(in, "padding_idx").isNone(),
                 "the bags need ATen");
  shape::require(in.tensor(1).rank() == 1 && bags != 0, "the indices are not a vector, or there are no bags");
  shape::require(in.tensor(0).sizes.back() != 0, "on empty rows, some of ATen's kernels raise");
  kernel::Program& program = in.program();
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

void addGatherLowerings(LoweringTable& table) {
  table.define("select.int", selectAlong);
  table.define("embedding", [](In in) { return takeAlong(in.operand(0), 0, in.operand(1)); });
  table.define("index_select", [](In in) { return takeAlong(in.operand(0), in.dim(1), in.operand(2)); });
  table.define("index.Tensor", index);
  table.define("gather", gather);
  table.define("embedding_bag embedding_bag.padding_idx", embeddingBag);
}

}  // namespace torchgraft::passes
