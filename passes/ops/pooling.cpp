// Pooling is a reduction over a strided view of a padded buffer.

#include <numeric>

#include "passes/ops/families.h"
#include "passes/ops/indexing.h"
#include "passes/ops/window.h"

namespace torchgraft::ops {
namespace {

using tensor::Reducer;

Tensor pool(const Lowering& in, Reducer reducer, Tensor x, Tensor filler, const Window& window) {
  Program& program = *x.program;
  const size_t rank = window.size() + 2;
  // Unless the channels are innermost already, vectors run along the signal.
  const bool isPlanar = x.strides()[1] != 1;
  const Tensor windows = isPlanar ? windowsOf(x, filler, window, 2)
                                  : windowsOf(program.permute(x, channelsLast(rank)), filler, window, 1);
  std::vector<int64_t> lengths(window.size());
  std::iota(lengths.begin(), lengths.end(), rank);
  Sizes sizes = windows.sizes();
  sizes.resize(rank);
  const Tensor pooled = program.reshape(in.reduce(reducer, windows, lengths), sizes);
  return isPlanar ? pooled : program.permute(pooled, channelsFirst(rank));
}

Window poolWindow(const Lowering& in, Tensor x, size_t dims) {
  Window window;
  for (size_t dim = 0; dim < dims; ++dim) {
    const int64_t length = option(in, "kernel_size", dim, 1);
    window.push_back(windowAxis(in, dim, x.sizes()[dim + 2], length, length));
  }
  return window;
}

Tensor maxPool(const Lowering& in, size_t dims) {
  const Tensor x = batched(in, dims);
  const Window window = poolWindow(in, x, dims);
  return in.withResultRank(pool(in, Reducer::Max, x, x.constant(-kInfinity), window));
}

Tensor averagePool(const Lowering& in, size_t dims) {
  const Tensor x = batched(in, dims);
  Window window = poolWindow(in, x, dims);
  // In three dimensions, ATen wants room for a window even without the padding.
  for (size_t dim = 0; window.size() == 3 && dim < 3; ++dim)
    in.assumptions().guardLess(x.sizes()[dim + 2], window[dim].length);
  const Tensor sums = pool(in, Reducer::Sum, x, x.constant(0), window);
  if (const auto divisor = namedConstant(in, "divisor_override").toOptional<int64_t>())
    return in.withResultRank(sums / *divisor);

  // The divisor is the same pooling of ones. What ceil_mode adds to the padding never counts.
  Sizes sizes{1, 1};
  Size count = 1;
  for (WindowAxis& axis : window) {
    const int64_t counted = namedFlag(in, "count_include_pad") ? axis.before : 0;
    sizes.push_back(x.sizes()[sizes.size()] + 2 * counted);
    axis.before -= counted;
    axis.after -= counted;
    count *= axis.before == 0 && axis.after == 0 ? axis.length : 0;
  }
  if (count != 0) return in.withResultRank(sums / count);
  return in.withResultRank(
      sums / pool(in, Reducer::Sum, in.program().broadcast(x.constant(1), sizes), x.constant(0), window));
}

/// Short ones are unrolled, and then fuse with what follows.
Tensor reduceWindows(const Lowering& in, Reducer reducer, Tensor windows, int64_t dim) {
  const Size length = windows.sizes()[dim];
  if (!length.isConstant() || length > in.machine().gemm.maxUnrolledDepth)
    return in.reduce(reducer, windows, {dim});
  Tensor total = narrow(windows, dim, 0, 1);
  for (int64_t i = 1; i < length.constant(); ++i) total = combine(reducer, total, narrow(windows, dim, i, 1));
  return total;
}

/// Along one dimension. Each window is read at the length of the longest, and drops what is not its own.
Tensor poolUnevenly(const Lowering& in, Reducer reducer, Tensor x, int64_t dim, const Size& positions) {
  Program& program = in.program();
  Sizes sizes = x.sizes();
  const Size size = sizes[dim];
  const int64_t common =
      size.isConstant() && positions.isConstant() ? std::gcd(size.constant(), positions.constant()) : 1;
  const Size longest = in.extent(in.divide(size + 2 * positions - (common + 1), positions));
  const Tensor scaled = in.iota(positions) * size;
  const Tensor begin = scaled / positions;
  const Tensor end = (scaled + (size + positions - 1)) / positions;
  const Tensor first = atMost(begin, size - longest);

  sizes[dim] = positions;
  Sizes split = sizes;
  split.insert(split.begin() + dim + 1, longest);
  IndexMap position(sizes.size(), {0, Sizes(split.size())});
  for (int64_t i = 0; i < x.rank(); ++i) position[i].strides[i < dim ? i : i + 1] = 1;
  Sizes strides = x.strides();
  strides.insert(strides.begin() + dim, strides[dim]);
  Sizes line(split.size() - dim, 1);
  line[0] = positions;
  const auto spread = [&](Tensor vector) { return program.reshape(vector, line); };
  const Tensor windows = program.gather(x, {split, position, {{dim, spread(first)}}}, strides);
  const Tensor place = along(in.iota(longest), dim + 1, windows);
  const Tensor isOwn = (place >= spread(begin - first)) & (place < spread(end - first));
  const Tensor pooled = program.reshape(
      reduceWindows(in, reducer, select(isOwn, windows, identityOf(reducer, x)), dim + 1), sizes);
  return reducer == Reducer::Sum ? pooled * along(1 / (end - begin).cast(x.dtype()), dim, x) : pooled;
}

/// Windows of one length are a reshape. Of the other dimensions, those that shrink go first.
Tensor adaptivePool(const Lowering& in, size_t dims, Reducer reducer) {
  Tensor x = batched(in, dims);
  const Sizes wanted = in.numbers(1);
  Sizes sizes{x.sizes()[0], x.sizes()[1]};
  Sizes split = sizes;
  std::vector<int64_t> lengths;
  std::vector<int64_t> uneven;
  Size count = 1;
  for (size_t dim = 0; dim < dims; ++dim) {
    const Size positions = in.extent(wanted.at(dim));
    require(positions != 0, "the result is empty");
    const Size size = x.sizes()[dim + 2];
    const bool isEven =
        positions == 1 || positions == size ||
        (size.isConstant() && positions.isConstant() && size.constant() % positions.constant() == 0);
    if (!isEven) uneven.push_back(std::ssize(sizes));
    sizes.push_back(isEven ? positions : size);
    split.insert(split.end(), {sizes.back(), sizes.back() == size ? 1 : size / positions.constant()});
    lengths.push_back(std::ssize(split) - 1);
    count *= split.back();
  }
  x = in.program().reshape(in.reduce(reducer, in.program().reshape(x, split), lengths), sizes);
  std::ranges::stable_partition(uneven, [&](int64_t dim) { return wanted[dim - 2] < sizes[dim]; });
  for (const int64_t dim : uneven) x = poolUnevenly(in, reducer, x, dim, in.extent(wanted[dim - 2]));
  return in.withResultRank(reducer == Reducer::Sum && count != 1 ? x / count : x);
}

}  // namespace

void definePooling(Definer& op) {
  for (const size_t dims : {1, 2, 3}) {
    const auto named = [&](const char* stem) { return op(stem + std::to_string(dims) + "d"); };
    named("avg_pool").set(&OpDef::hasNoDerivative);
    named("max_pool").set(&OpDef::hasNoDerivative).shapeFromAten().lowersTo([dims](const Lowering& in) {
      return maxPool(in, dims);
    });
    named("avg_pool").shapeFromAten().lowersTo([dims](const Lowering& in) { return averagePool(in, dims); });
    named("adaptive_avg_pool").shapeFromAten().lowersTo([dims](const Lowering& in) {
      return adaptivePool(in, dims, Reducer::Sum);
    });
    named("adaptive_max_pool")
        .set(&OpDef::hasNoDerivative)
        .shapeFromAten()
        .lowersTo([dims](const Lowering& in) { return adaptivePool(in, dims, Reducer::Max); })
        .except("the indices");
  }
}

}  // namespace torchgraft::ops
