#include <ATen/ops/arange.h>

#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

/// Where each element of the result comes from along `dim`, found by upsampling the positions themselves.
at::Tensor probeSources(const Lowering& in, int64_t dim,
                        at::MemoryFormat layout = at::MemoryFormat::Contiguous) {
  constexpr int64_t kChannelsForOwnKernel = 4;
  const TensorSpec self = in.tensor(0);
  std::vector<int64_t> sizes(self.rank(), 1);
  sizes[dim] = self.sizes[dim];
  const at::Tensor positions =
      at::arange(sizes[dim], self.dtype == at::kDouble ? at::kDouble : at::kFloat).view(sizes);
  std::copy(self.sizes.begin() + 2, self.sizes.end(), sizes.begin() + 2);
  if (layout == at::MemoryFormat::ChannelsLast) sizes[1] = kChannelsForOwnKernel;
  torch::jit::Stack stack{positions.expand(sizes).contiguous(layout)};
  for (size_t i = 1; i < in.node().inputs().size(); ++i) stack.push_back(in.constant(i));
  in.node().getOperation()(stack);
  const at::Tensor result = stack.front().toTensor();
  return result.as_strided({result.size(dim)}, {result.stride(dim)}).contiguous();
}

/// ATen has a second kernel for images with channels last, and at some scales that picks other pixels.
at::Tensor nearestSources(const Lowering& in, int64_t dim) {
  const at::Tensor sources = probeSources(in, dim);
  require(in.tensor(0).rank() != 4 || sources.equal(probeSources(in, dim, at::MemoryFormat::ChannelsLast)),
          "the result depends on which kernel ATen picks");
  return sources.to(at::kLong);
}

/// These are free of the probe's rounding. The scale is the ratio of the sizes or the caller's factor, by
/// rules that differ between the overloads, so the one closest to the probe wins.
at::Tensor linearSources(const Lowering& in, int64_t dim) {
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
  require(sources.clamp_max(from - 1).allclose(probed, 1e-6, 1e-5), "the interpolation is not the usual one");
  return sources;
}

/// The scale factor that the caller gave for a dimension, if any.
std::optional<double> factorOf(const Lowering& in, int64_t dim) {
  std::vector<c10::IValue> factors;
  for (size_t i = 2; i < in.node().inputs().size(); ++i) {
    const c10::IValue option = in.constant(i);
    if (option.isDoubleList()) return option.toDoubleList().get(dim - 2);
    if (in.node().schema().arguments()[i].name().starts_with("scale")) factors.push_back(option);
  }
  return factors.at(std::min<size_t>(dim - 2, factors.size() - 1)).toOptional<double>();
}

/// The result's size along `dim`. It stays symbolic only where all of ATen's kernels take the ratio of the
/// two sizes for their scale, in one precision.
Size resultSize(const Lowering& in, int64_t dim, bool isLinear) {
  const Size from = in.sizesOf(0)[dim];
  const Sizes listed = in.isNone(1) ? Sizes() : in.numbers(1);
  const Size to =
      listed.empty() ? in.result().sizes[dim] : listed[std::min<size_t>(dim - 2, listed.size() - 1)];
  const std::optional<double> factor = factorOf(in, dim);
  // For some sizes, ATen's backward and its quantized kernel then take other sources than its forward.
  if (!isLinear && factor && *factor != std::trunc(*factor)) {
    require(!in.isDifferentiated(), "nearest upsampling by a fraction has no compiled derivative");
    require(!c10::isQIntType(in.tensor(0).dtype),
            "nearest upsampling by a fraction is not compiled for quantized tensors");
  }
  const bool hasFormula = isLinear || (in.resultType() == DType::Float32 &&
                                       namedConstant(in, "mode") != c10::IValue("nearest-exact"));
  if (hasFormula && !factor) return in.extent(to);
  if (hasFormula && *factor == std::trunc(*factor)) {
    const Size multiple = from * static_cast<int64_t>(*factor);
    if (listed.empty() || in.assumptions().guardEqual(to, multiple)) return multiple;
  }
  in.fixed(from);
  return in.fixed(to);
}

/// Where each of `to` elements comes from among `from`, worked out when the plan runs.
Tensor symbolicSources(const Lowering& in, const Size& from, const Size& to, bool isLinear) {
  const Tensor x = in.operand(0);
  const Tensor counter = in.iota(to);
  if (!isLinear) {
    const Tensor position = counter.cast(x.dtype()) * (x.constant(from) / x.constant(to));
    return atMost(position.cast(DType::Int64), from - 1);
  }
  const bool alignsCorners = namedFlag(in, "align_corners");
  const Tensor scale = alignsCorners ? x.constant(from - 1) / atLeast(x.constant(to - 1), 1)
                                     : x.constant(from) / x.constant(to);
  const double half = alignsCorners ? 0 : 0.5;
  return atLeast((counter.cast(DType::Float64) + half) * scale.cast(DType::Float64) - half, 0)
      .cast(x.dtype());
}

/// The elements that each of the result's lies between, along one dimension, and their weights.
struct Neighbours {
  std::vector<Tensor> sources;
  std::vector<Tensor> weights;
};

Neighbours neighboursOf(Tensor position, const Size& last) {
  const Tensor lower = atMost(position.cast(DType::Int64), last);
  const Tensor share = atMost(position - lower.cast(position.dtype()), 1);
  return {{lower, atMost(lower + 1, last)}, {1 - share, share}};
}

Neighbours neighboursOf(const Lowering& in, const at::Tensor& position, int64_t last) {
  const at::Tensor lower = position.floor().clamp_max(last);
  const at::Tensor share = position.sub(lower).clamp(0, 1);
  return {{in.frozen(lower.to(at::kLong)), in.frozen(lower.add(1).clamp_max(last).to(at::kLong))},
          {in.frozen(share.neg().add(1)), in.frozen(share)}};
}

/// Interpolates along the dimensions that have `neighbours`, with earlier ones at `sources`.
Tensor interpolate(Tensor x, std::map<int64_t, Neighbours> neighbours,
                   std::map<int64_t, Tensor> sources = {}) {
  if (neighbours.empty()) return resample(x, sources);
  const auto [dim, own] = *neighbours.begin();
  neighbours.erase(dim);
  std::optional<Tensor> total;
  for (size_t i = 0; i < own.sources.size(); ++i) {
    sources[dim] = own.sources[i];
    const Tensor part = interpolate(x, neighbours, sources);
    const Tensor term = part * along(own.weights[i], dim, x);
    total = total ? *total + term : term;
  }
  return total.value();
}

Tensor floatsToUpsample(const Lowering& in) {
  const Tensor x = in.operand(0);
  require(isFloat(x.dtype()) && product(x.sizes()) != 0, "the operand is empty, or not of floats");
  return x;
}

void requireExactPositions(const Lowering& in, const Size& from, const Size& to) {
  constexpr int64_t kLongestExactPosition = int64_t{1} << 24;
  const auto isShort = [&](const Size& size) {
    return in.assumptions().guardLess(size, kLongestExactPosition);
  };
  require(isShort(from) && isShort(to), "the operand or the result is too long");
}

Tensor upsample(const Lowering& in, bool isLinear) {
  const Tensor x = floatsToUpsample(in);
  const graph::HiddenAtenCalls hidden;
  std::map<int64_t, Neighbours> neighbours;
  std::map<int64_t, Tensor> sources;
  for (int64_t dim = 2; dim < x.rank(); ++dim) {
    const Size from = x.sizes()[dim];
    const Size to = resultSize(in, dim, isLinear);
    requireExactPositions(in, from, to);
    require(!isLinear || !in.assumptions().guardEqual(from, to), "a size that stays is left to ATen");
    const bool isFixed = from.isConstant() && to.isConstant();
    if (!isLinear) {
      sources[dim] = isFixed ? in.frozen(nearestSources(in, dim)) : symbolicSources(in, from, to, isLinear);
    } else if (isFixed) {
      neighbours[dim] = neighboursOf(in, linearSources(in, dim), from.constant() - 1);
    } else {
      neighbours[dim] = neighboursOf(symbolicSources(in, from, to, isLinear), from - 1);
    }
  }
  return isLinear ? interpolate(x, neighbours) : resample(x, sources);
}

/// Where each of `to` elements lies among those of the operand. The first may lie before them all.
Tensor cubicPositions(const Lowering& in, int64_t dim, const Size& to) {
  const Tensor x = in.operand(0);
  const Size from = x.sizes()[dim];
  const Tensor counter = in.iota(to).cast(x.dtype());
  if (namedFlag(in, "align_corners"))
    return counter * (x.constant(from - 1) / atLeast(x.constant(to - 1), 1));
  const bool takesFactor = !in.node().schema().argumentIndexWithName("recompute_scale_factor") ||
                           namedConstant(in, "recompute_scale_factor") == c10::IValue(false);
  const double factor = takesFactor ? factorOf(in, dim).value_or(0) : 0;
  const Tensor scale = factor > 0 ? x.constant(1 / factor) : x.constant(from) / x.constant(to);
  return mulAdd((counter + 0.5).cast(DType::Float64), scale.cast(DType::Float64), -0.5).cast(x.dtype());
}

/// Keys' cubic kernel with a = -0.75, on the two elements to either side. Small weights come from
/// cancellation, so they are rounded where ATen rounds them.
Neighbours cubicNeighbours(Tensor position, const Size& last) {
  constexpr double kA = -0.75;
  const auto near = [&](Tensor d) { return mulAdd(d, kA + 2, -(kA + 3)) * d * d + 1; };
  const auto far = [&](Tensor d) { return mulAdd(mulAdd(d, kA, -5 * kA), d, 8 * kA) * d - 4 * kA; };
  const Tensor lower = atMost(apply(Op::Floor, position.cast(DType::Float32)).cast(DType::Int64), last);
  const Tensor share = atMost(atLeast(position - lower.cast(position.dtype()), 0), 1);
  Neighbours neighbours{{}, {far(share + 1), near(share), near(1 - share), far(1 - share + 1)}};
  for (const int step : {-1, 0, 1, 2}) neighbours.sources.push_back(atMost(atLeast(lower + step, 0), last));
  return neighbours;
}

/// One dimension after the other, unless most rows would then be interpolated for nothing.
Tensor bicubic(const Lowering& in) {
  const Tensor x = floatsToUpsample(in);
  std::map<int64_t, Neighbours> neighbours;
  for (const int64_t dim : {2, 3}) {
    const Size to = resultSize(in, dim, /*isLinear=*/true);
    requireExactPositions(in, x.sizes()[dim], to);
    neighbours[dim] = cubicNeighbours(cubicPositions(in, dim, to), x.sizes()[dim] - 1);
  }
  if (4 * neighbours[2].sources[0].sizes()[0] < x.sizes()[2]) return interpolate(x, neighbours);
  return interpolate(interpolate(x, {{3, neighbours[3]}}), {{2, neighbours[2]}});
}

Tensor scriptedInterpolate(const Lowering& in) {
  const std::string mode = namedConstant(in, "mode").toStringRef();
  require(
      mode.starts_with("nearest") || (mode != "area" && namedConstant(in, "antialias") != c10::IValue(true)),
      "this interpolation is left to ATen");
  return mode == "bicubic" ? bicubic(in) : upsample(in, mode.ends_with("linear"));
}

}  // namespace

void defineUpsampling(Definer& op) {
  op("upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo([](const Lowering& in) { return upsample(in, /*isLinear=*/false); })
      .except("a scale at which ATen's kernels pick different pixels");
  op("upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo([](const Lowering& in) { return upsample(in, /*isLinear=*/true); })
      .except("a size that stays");
  op("upsample_bicubic2d upsample_bicubic2d.vec").set(&OpDef::mayPinSize).shapeFromAten().lowersTo(bicubic);
  op("__interpolate __interpolate.scale_list __interpolate.size_list __interpolate.size_list_scale_list")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo(scriptedInterpolate)
      .except("`mode=\"area\"`; antialiasing; as for `upsample_*`");
}

}  // namespace torchgraft::ops
