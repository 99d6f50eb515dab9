// Convolution and pooling.
#include "csrc/kernel/window.h"
#include "csrc/shape/spec.h"
#include "passes/lower/context.h"

namespace torchgraft::passes {
namespace {

using kernel::Reducer;
using kernel::Size;
using kernel::Sizes;
using kernel::Slide;
using kernel::Tensor;
using shape::namedConstant;
using Slides = std::vector<Slide>;
using In = const NodeContext&;

/// The first operand, with a batch dimension.
Tensor batched(In in, size_t dims) {
  const Tensor x = in.operand(0);
  Sizes sizes = x.sizes();
  shape::require(isFloat(x.dtype()) && product(sizes) != 0, "the operand is empty, or not of floats");
  shape::require(sizes.size() == dims + 1 || sizes.size() == dims + 2, "the operand has another rank");
  if (sizes.size() == dims + 1) sizes.insert(sizes.begin(), 1);
  return in.program().reshape(x, sizes);
}

/// One number can stand for all dimensions.
int64_t option(In in, const char* name, size_t dim, int64_t otherwise) {
  const c10::IValue given = namedConstant(in, name);
  const std::vector<int64_t> all = given.isIntList() ? given.toIntVector() : std::vector<int64_t>();
  return all.empty() ? otherwise : all[std::min(dim, all.size() - 1)];
}

bool flag(In in, const char* name) {
  return namedConstant(in, name).toOptional<bool>().value_or(false);
}

/// The example's size of the result along one of `dims` dimensions that a window slides along.
int64_t resultSize(In in, size_t dim, size_t dims) {
  const std::vector<int64_t> sizes = in.result().sizes;
  return sizes[sizes.size() - dims + dim];
}

Slide slideAlong(In in, size_t dim, const Size& size, int64_t length, int64_t usualStride) {
  Slide slide{length, option(in, "stride", dim, usualStride), option(in, "dilation", dim, 1)};
  const int64_t reach = (length - 1) * slide.dilation;
  const bool isSame = namedConstant(in, "padding") == c10::IValue("same");
  slide.before = isSame ? reach / 2 : option(in, "padding", dim, 0);
  slide.after = isSame ? reach - slide.before : slide.before;
  const Size room = size + (slide.before + slide.after - reach - 1);
  in.assumptions().isLess(room, 0);
  if (!flag(in, "ceil_mode")) slide.positions = in.extent(in.divide(room, slide.stride) + 1);
  return slide;
}

Tensor convolution(In in) {
  shape::require(!flag(in, "transposed"), "a transposed convolution is left to ATen");
  const Tensor weight = in.operand(1);
  const auto lengths = c10::fmap(weight.sizes(), [&](const Size& size) { return in.fixed(size); });
  const int64_t groups = namedConstant(in, "groups").toInt();
  const Tensor x = batched(in, lengths.size() - 2);
  shape::require(product(weight.sizes()) != 0, "the weight is empty");
  kernel::requireEqual(x.sizes()[1], lengths[1] * groups);
  Slides slides;
  for (size_t dim = 2; dim < lengths.size(); ++dim)
    slides.push_back(slideAlong(in, dim - 2, x.sizes()[dim], lengths[dim], 1));

  const Tensor y = convolve(x, weight, groups, slides);
  if (in.isNone(2)) return in.withResultRank(y);
  Sizes perChannel(lengths.size() - 1, 1);
  perChannel[0] = lengths[0];
  return in.withResultRank(y + in.program().reshape(in[2], perChannel));
}

/// The digit in a name such as max_pool2d.
size_t pooledDims(In in) {
  const std::string_view name = in.node().kind().toUnqualString();
  return name[name.find("pool") + 4] - '0';
}

Slides poolSlides(In in, Tensor x) {
  Slides slides;
  for (size_t dim = 0; dim < pooledDims(in); ++dim) {
    const Size size = x.sizes()[dim + 2];
    const int64_t length = option(in, "kernel_size", dim, 1);
    Slide& slide = slides.emplace_back(slideAlong(in, dim, size, length, length));
    if (!flag(in, "ceil_mode")) continue;
    const int64_t positions = resultSize(in, dim, pooledDims(in));
    const int64_t end = (positions - 1) * slide.stride + (length - 1) * slide.dilation + 1;
    slide.positions = positions;
    slide.after = std::max(slide.after, end - slide.before - in.fixed(size));
  }
  return slides;
}

Tensor largest(In in, Tensor x, const Slides& slides) {
  return in.withResultRank(
      pool(Reducer::Max, x, x.constant(-std::numeric_limits<double>::infinity()), slides));
}

Tensor averagePool(In in) {
  const Tensor x = batched(in, pooledDims(in));
  Slides slides = poolSlides(in, x);
  // In three dimensions, ATen wants room for a window even without the padding.
  for (size_t dim = 0; slides.size() == 3 && dim < 3; ++dim)
    in.assumptions().isLess(x.sizes()[dim + 2], slides[dim].length);
  const Tensor sums = pool(Reducer::Sum, x, x.constant(0), slides);
  if (const auto divisor = namedConstant(in, "divisor_override").toOptional<int64_t>())
    return in.withResultRank(sums / *divisor);

  // The divisor is the same pooling of ones. What ceil_mode adds to the padding never counts.
  Sizes sizes{1, 1};
  Size count = 1;
  for (Slide& slide : slides) {
    const int64_t counted = flag(in, "count_include_pad") ? slide.before : 0;
    sizes.push_back(x.sizes()[sizes.size()] + 2 * counted);
    slide.before -= counted;
    slide.after -= counted;
    count *= slide.before == 0 && slide.after == 0 ? slide.length : 0;
  }
  if (count != 0) return in.withResultRank(sums / count);
  return in.withResultRank(
      sums / pool(Reducer::Sum, in.program().broadcast(x.constant(1), sizes), x.constant(0), slides));
}

/// Windows of one length, where the sizes allow that. A global pooling needs no windows.
Tensor adaptivePool(In in, Reducer reducer) {
  const size_t dims = pooledDims(in);
  const Tensor x = batched(in, dims);
  Sizes split{x.sizes()[0], x.sizes()[1]};
  std::vector<int64_t> lengths;
  Size count = 1;
  for (size_t dim = 0; dim < dims; ++dim) {
    const int64_t positions = resultSize(in, dim, dims);
    const Size size = x.sizes()[dim + 2];
    shape::require(positions == 1 || (positions > 0 && in.fixed(size) % positions == 0),
                   "windows of several lengths are left to ATen");
    split.insert(split.end(), {positions, size / positions});
    lengths.push_back(std::ssize(split) - 1);
    count *= split.back();
  }
  const Tensor pooled = in.program().reduce(reducer, in.program().reshape(x, split), lengths);
  return in.withResultRank(reducer == Reducer::Sum ? pooled / count : pooled);
}

}  // namespace

void addWindowLowerings(LoweringTable& table) {
  table.define(
      "conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding convolution _convolution "
      "_convolution_mode",
      convolution);
  table.define("max_pool1d max_pool2d max_pool3d", [](In in) {
    const Tensor x = batched(in, pooledDims(in));
    return largest(in, x, poolSlides(in, x));
  });
  table.define("avg_pool1d avg_pool2d avg_pool3d", averagePool);
  table.define("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
               [](In in) { return adaptivePool(in, Reducer::Sum); });
  table.define("adaptive_max_pool1d adaptive_max_pool2d",
               [](In in) { return adaptivePool(in, Reducer::Max); });
}

}  // namespace torchgraft::passes
