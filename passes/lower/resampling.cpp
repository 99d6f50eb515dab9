// Padding and upsampling. Results keep the layout of their operand.
#include <ATen/ops/arange.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/shape/spec.h"
#include "passes/lower/context.h"

namespace torchgraft::passes {
namespace {

using kernel::Size;
using kernel::Sizes;
using kernel::Tensor;
using shape::namedConstant;
using In = const NodeContext&;

/// Lines a vector up with one of the dimensions of `x`.
Tensor along(Tensor vector, int64_t dim, Tensor x) {
  Sizes sizes(x.rank() - dim, 1);
  sizes[0] = vector.sizes()[0];
  return x.program->reshape(vector, sizes);
}

/// Along each dimension that has a vector of `sources`, takes the elements that it names.
Tensor resample(Tensor x, std::map<int64_t, Tensor> sources) {
  Sizes sizes = x.sizes();
  kernel::IndexMap position = kernel::identityMap(sizes.size());
  for (auto& [dim, source] : sources) {
    sizes[dim] = source.sizes()[0];
    position[dim].strides[dim] = 0;
    source = along(source, dim, x);
  }
  return sources.empty() ? x : x.program->gather(x, sizes, position, sources, x.strides());
}

Tensor padWithConstant(In in) {
  const std::vector<int64_t> amounts = in.constant(1).toIntVector();
  const size_t value = in.node().inputs().size() - 1;
  Tensor x = in.operand(0);
  Sizes before(x.rank());
  Sizes after(x.rank());
  for (int64_t i = 0, dim = x.rank() - 1; i < std::ssize(amounts); i += 2, --dim) {
    const int64_t cut = std::max<int64_t>(-amounts[i], 0);
    x = narrow(x, dim, cut, in.extent(x.sizes()[dim] - cut + std::min<int64_t>(amounts[i + 1], 0)));
    before[dim] = std::max<int64_t>(amounts[i], 0);
    after[dim] = std::max<int64_t>(amounts[i + 1], 0);
  }
  const bool hasOrder = x.rank() > 2 && x.strides()[1] == 1;
  return in.program().pad(x, before, after, in.isNone(value) ? x.constant(0) : in[value],
                          hasOrder ? x.strides() : kernel::asSizes(in.result().strides));
}

Tensor pad(In in, std::string_view mode) {
  if (mode == "constant") return padWithConstant(in);
  const std::vector<int64_t> amounts = in.constant(1).toIntVector();
  const Tensor x = in.operand(0);
  std::map<int64_t, Tensor> sources;
  for (int64_t i = 0, dim = x.rank() - 1; i < std::ssize(amounts); i += 2, --dim) {
    shape::require(amounts[i] >= 0 && amounts[i + 1] >= 0, "negative padding is left to ATen");
    const Size size = x.sizes()[dim];
    const Tensor at = in.counting(size + amounts[i] + amounts[i + 1]) - amounts[i];
    const int64_t widest = std::max(amounts[i], amounts[i + 1]);
    if (mode == "replicate") {
      sources[dim] = atMost(atLeast(at, 0), size - 1);
    } else if (mode == "reflect") {
      in.assumptions().isLess(widest, size);
      sources[dim] = (size - 1) - abs((size - 1) - abs(at));
    } else {
      in.assumptions().isLess(size, widest);
      sources[dim] = select(at < 0, at + size, select(at < size, at, at - size));
    }
  }
  return resample(x, sources);
}

/// Where each element of the result comes from along `dim`, found by upsampling the positions themselves.
at::Tensor probeSources(In in, int64_t dim, at::MemoryFormat layout = at::MemoryFormat::Contiguous) {
  constexpr int64_t kChannelsForOwnKernel = 4;
  const TensorSpec self = in.tensor(0);
  std::vector<int64_t> sizes(self.rank(), 1);
  sizes[dim] = self.sizes[dim];
  const at::Tensor positions = at::arange(sizes[dim], self.dtype).view(sizes);
  std::copy(self.sizes.begin() + 2, self.sizes.end(), sizes.begin() + 2);
  if (layout == at::MemoryFormat::ChannelsLast) sizes[1] = kChannelsForOwnKernel;
  torch::jit::Stack stack{positions.expand(sizes).contiguous(layout)};
  for (size_t i = 1; i < in.node().inputs().size(); ++i) stack.push_back(in.constant(i));
  in.node().getOperation()(stack);
  const at::Tensor result = stack.front().toTensor();
  return result.as_strided({result.size(dim)}, {result.stride(dim)}).contiguous();
}

/// ATen has a second kernel for images with channels last, and at some scales that picks other pixels.
at::Tensor nearestSources(In in, int64_t dim) {
  const at::Tensor sources = probeSources(in, dim);
  shape::require(
      in.tensor(0).rank() != 4 || sources.equal(probeSources(in, dim, at::MemoryFormat::ChannelsLast)),
      "the result depends on which kernel ATen picks");
  return sources.to(at::kLong);
}

/// These are free of the probe's rounding. The scale is the ratio of the sizes or the caller's factor, by
/// rules that differ between the overloads, so the one closest to the probe wins.
at::Tensor linearSources(In in, int64_t dim) {
  const at::Tensor probed = probeSources(in, dim);
  const auto from = static_cast<double>(in.tensor(0).sizes[dim]);
  const auto to = static_cast<double>(probed.numel());
  const bool alignsCorners = namedConstant(in, "align_corners").toOptional<bool>().value_or(false);
  std::vector<double> scales{alignsCorners ? (from - 1) / std::max(to - 1, 1.0) : from / to};
  for (size_t i = 1; i < in.node().inputs().size(); ++i) {
    const c10::IValue option = in.constant(i);
    if (option.isDouble()) scales.push_back(1 / option.toDouble());
    if (option.isDoubleList()) scales.push_back(1 / option.toDoubleList().get(dim - 2));
  }
  const double half = alignsCorners ? 0 : 0.5;
  const std::vector<at::Tensor> candidates = c10::fmap(scales, [&](double scale) {
    const double rounded = probed.scalar_type() == at::kFloat ? static_cast<float>(scale) : scale;
    return at::arange(to, at::kDouble).add(half).mul(rounded).sub(half).clamp_min(0).to(probed.scalar_type());
  });
  at::Tensor sources = std::ranges::min(candidates, {}, [&](const at::Tensor& candidate) {
    return candidate.clamp_max(from - 1).dist(probed, 1).item<double>();
  });
  shape::require(sources.clamp_max(from - 1).allclose(probed, 1e-6, 1e-5),
                 "the interpolation is not the usual one");
  return sources;
}

/// Interpolates along the dimensions from `dim` on, with the earlier ones at `sources`.
Tensor interpolate(In in, const std::vector<at::Tensor>& positions, int64_t dim,
                   std::map<int64_t, Tensor> sources) {
  const Tensor x = in.operand(0);
  if (dim == x.rank()) return resample(x, sources);
  const at::Tensor& position = positions[dim - 2];
  const int64_t last = in.tensor(0).sizes[dim] - 1;
  const at::Tensor lower = position.floor().clamp_max(last);
  const at::Tensor share = position.sub(lower).clamp(0, 1);
  const auto side = [&](const at::Tensor& source, const at::Tensor& weight) {
    sources[dim] = in.frozen(source.to(at::kLong));
    return interpolate(in, positions, dim + 1, sources) * along(in.frozen(weight), dim, x);
  };
  const Tensor low = side(lower, share.neg().add(1));
  return low + side(lower.add(1).clamp_max(last), share);
}

Tensor upsample(In in, bool isLinear) {
  constexpr int64_t kLongestExactPosition = int64_t{1} << 24;
  const Tensor x = in.operand(0);
  shape::require(isFloat(x.dtype()) && product(x.sizes()) != 0, "the operand is empty, or not of floats");
  const shape::AskingAten asking;
  std::vector<at::Tensor> positions;
  std::map<int64_t, Tensor> sources;
  for (int64_t dim = 2; dim < x.rank(); ++dim) {
    shape::require(in.fixed(x.sizes()[dim]) <= kLongestExactPosition, "the operand is too long");
    shape::require(!isLinear || x.sizes()[dim] != in.result().sizes[dim],
                   "a size that stays is left to ATen");
    isLinear ? positions.push_back(linearSources(in, dim))
             : void(sources[dim] = in.frozen(nearestSources(in, dim)));
  }
  return isLinear ? interpolate(in, positions, 2, {}) : resample(x, sources);
}

Tensor scriptedInterpolate(In in) {
  const std::string mode = namedConstant(in, "mode").toStringRef();
  shape::require(mode.starts_with("nearest") ||
                     (mode.ends_with("linear") && namedConstant(in, "antialias") != c10::IValue(true)),
                 "this interpolation is left to ATen");
  return upsample(in, mode.ends_with("linear"));
}

}  // namespace

void addResamplingLowerings(LoweringTable& table) {
  table.define("pad", [](In in) { return pad(in, in.constant(2).toStringRef()); });
  table.define("constant_pad_nd", padWithConstant);
  table.define("reflection_pad1d reflection_pad2d", [](In in) { return pad(in, "reflect"); });
  table.define("replication_pad1d replication_pad2d", [](In in) { return pad(in, "replicate"); });
  table.define("upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec",
               [](In in) { return upsample(in, false); });
  table.define("upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec",
               [](In in) { return upsample(in, true); });
  table.define(
      "__interpolate __interpolate.scale_list __interpolate.size_list __interpolate.size_list_scale_list",
      scriptedInterpolate);
}

}  // namespace torchgraft::passes
