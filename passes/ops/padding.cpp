#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

Tensor padWithConstant(const Lowering& in) {
  const std::vector<int64_t> amounts = in.constant(1).toIntVector();
  const size_t value = in.node().inputs().size() - 1;
  require(!c10::isQIntType(in.tensor(0).dtype) || in.isNone(value) || in.constant(value).toScalar().equal(0),
          "a quantized tensor is padded with another number than 0");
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
                          hasOrder ? x.strides() : tensor::asSizes(in.result().strides));
}

/// The border on one side of `x`, as a view of it.
Tensor borderOf(Tensor x, int64_t dim, int64_t width, bool isAfter, std::string_view mode) {
  Sizes sizes = x.sizes();
  const Size size = std::exchange(sizes[dim], width);
  if (mode == "replicate") return x.program->broadcast(narrow(x, dim, isAfter ? size - 1 : 0, 1), sizes);
  if (mode == "reflect") return x.program->flip(narrow(x, dim, isAfter ? size - 1 - width : 1, width), dim);
  return narrow(x, dim, isAfter ? 0 : size - width, width);
}

Tensor pad(const Lowering& in, std::string_view mode) {
  if (mode == "constant") return padWithConstant(in);
  const std::vector<int64_t> amounts = in.constant(1).toIntVector();
  const Tensor x = in.operand(0);
  Sizes sizes = x.sizes();
  std::vector<Tensor> parts{x};
  std::vector<Sizes> origins{Sizes(x.rank())};
  for (int64_t i = 0, dim = x.rank() - 1; i < std::ssize(amounts); i += 2, --dim) {
    const int64_t before = amounts[i];
    const int64_t after = amounts[i + 1];
    require(before >= 0 && after >= 0, "negative padding is left to ATen");
    if (mode != "replicate")
      in.assumptions().guardLess(std::max(before, after) - (mode == "reflect" ? 0 : 1), sizes[dim]);
    for (size_t part = 0, count = parts.size(); part < count; ++part) {
      for (const auto& [width, isAfter] : {std::pair(before, false), {after, true}}) {
        if (width == 0) continue;
        parts.push_back(borderOf(parts[part], dim, width, isAfter, mode));
        origins.emplace_back(origins[part])[dim] = isAfter ? before + sizes[dim] : 0;
      }
      origins[part][dim] = before;
    }
    sizes[dim] += before + after;
  }
  return in.program().assemble(parts, std::move(origins), sizes,
                               hasRepeats(x.sizes(), x.strides()) ? Sizes(x.rank()) : x.strides());
}

}  // namespace

void definePadding(Definer& op) {
  constexpr const char* kLimits = "negative amounts, except with a constant";
  op("pad")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo([](const Lowering& in) { return pad(in, in.constant(2).toStringRef()); })
      .except(kLimits);
  op("constant_pad_nd").set(&OpDef::mayPinSize).shapeFromAten().lowersTo(padWithConstant);
  op("reflection_pad1d reflection_pad2d")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo([](const Lowering& in) { return pad(in, "reflect"); });
  op("replication_pad1d replication_pad2d")
      .set(&OpDef::mayPinSize)
      .shapeFromAten()
      .lowersTo([](const Lowering& in) { return pad(in, "replicate"); });
}

}  // namespace torchgraft::ops
