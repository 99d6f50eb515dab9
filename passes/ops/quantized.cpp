// The operators of int8 files. See Quantization for what stands for a quantized tensor.
#include "csrc/graph/quantized.h"

#include "passes/ops/convolve.h"
#include "passes/ops/exponential.h"
#include "passes/ops/families.h"
#include "passes/ops/indexing.h"
#include "passes/ops/integer_products.h"

namespace torchgraft::ops {
namespace {

using torch::jit::Value;
using Lower = std::function<Tensor(const Lowering&)>;

/// From the operand at `position`, which is a scale, and the one after it.
Quantization givenAt(const Lowering& in, size_t position, Quantization forNone = {}) {
  const Quantization given{
      static_cast<float>(in.constant(position).toOptional<double>().value_or(forNone.scale)),
      in.constant(position + 1).toOptional<int64_t>().value_or(forNone.zeroPoint)};
  require(given.scale > 1e-30 && given.scale < 1e30 && std::in_range<uint8_t>(given.zeroPoint),
          "a scale or a zero point is out of range");
  return given;
}

Quantization givenLast(const Lowering& in) {
  return givenAt(in, in.node().inputs().size() - 2);
}

bool isRectified(const Lowering& in) {
  const std::string& name = in.node().schema().name();
  return name.find("_relu") != std::string::npos && name != "quantized::leaky_relu";
}

/// Rounds `steps` to those that the result can hold.
Tensor result(const Lowering& in, Tensor steps, Quantization quantization) {
  in.quantizeResults(quantization);
  return atMost(atLeast(apply(Op::Round, steps), isRectified(in) ? 0 : -quantization.zeroPoint),
                255 - quantization.zeroPoint);
}

Tensor quantized(const Lowering& in, Tensor x, Quantization quantization) {
  return result(in, x * (1 / quantization.scale), quantization);
}

/// Adding 0 makes a zero positive, as one that was an integer is.
Tensor dequantized(const Lowering& in, const Value* value) {
  const float scale = in.quantizationOf(value).scale;
  return mulAdd(in.lowered(value), scale, 0);
}

Tensor dequantized(const Lowering& in, size_t position = 0) {
  return dequantized(in, in.node().input(position));
}

/// What becomes of NaN and of huge numbers depends on ATen's instruction set.
Tensor quantizedIfInRange(const Lowering& in, Tensor x, Quantization quantization) {
  const Tensor steps = x * (1 / quantization.scale);
  return result(in, require(abs(steps) < 1e9, steps), quantization);
}

Tensor quantize(const Lowering& in) {
  require(!in.isDifferentiated() && in.tensor(0).dtype == at::kFloat,
          "the operand is not float32, or is differentiated");
  return quantizedIfInRange(in, in.operand(0), givenAt(in, 1));
}

/// `sums` has the outputs last.
Tensor requantized(const Lowering& in, Tensor sums, const IntegerWeight& weight) {
  const Quantization given = givenLast(in);
  const Tensor unit = weight.scales * in.quantizationOf(in.node().input(0)).scale;
  return result(in, (weight.bias ? sums + *weight.bias / unit : sums) * (unit / given.scale), given);
}

Tensor zeroPointOf(const Lowering& in) {
  return in.operand(0).constant(in.quantizationOf(in.node().input(0)).zeroPoint);
}

Tensor linear(const Lowering& in) {
  require(product(in.sizesOf(0)) != 0, "the operand is empty");
  const auto weight = IntegerWeight::of(in, QuantizedWeight::of(in.constant(1)));
  return requantized(in, sumOfSteps(in.machine(), in.operand(0), zeroPointOf(in), weight), weight);
}

Tensor linearOfFloats(const Lowering& in) {
  require(product(in.sizesOf(0)) != 0, "the operand is empty");
  const Tensor y =
      dynamicLinear(in.machine(), in[0], IntegerWeight::of(in, QuantizedWeight::of(in.constant(1))),
                    in.constant(2).toBool());
  return isRectified(in) ? atLeast(y, 0) : y;
}

Tensor convolution(const Lowering& in) {
  Program& program = in.program();
  const auto packed = QuantizedWeight::of(in.constant(1));
  const auto weight = IntegerWeight::of(in, packed);
  // The weight of a convolution in one dimension has two.
  const auto rank = static_cast<size_t>(weight.steps.rank());
  Sizes sizes = in.sizesOf(0);
  require(product(sizes) != 0, "the operand is empty");
  sizes.insert(sizes.begin() + 2, rank - sizes.size(), 1);
  tensor::requireEqual(sizes[1], weight.steps.sizes().back() * packed->groups);
  Window window;
  for (size_t i = 0; i + 2 < rank; ++i) {
    WindowAxis& axis = window.emplace_back(weight.steps.sizes()[i + 1].constant(), packed->strides[i],
                                           packed->dilations[i], packed->paddings[i], packed->paddings[i]);
    const Size room = sizes[i + 2] + (2 * axis.before - (axis.length - 1) * axis.dilation - 1);
    require(!in.assumptions().guardLess(room, 0), "the window is larger than the operand");
    axis.positions = in.extent(in.divide(room, axis.stride) + 1);
  }
  const Tensor x = program.reshape(in.operand(0), sizes);
  const Tensor sums =
      isFloat(weight.steps.dtype())
          ? program.permute(
                convolve(in, x, program.permute(weight.steps, channelsFirst(rank)), packed->groups, window),
                channelsLast(rank))
          : sumOfSteps(in.machine(), program.permute(x, channelsLast(rank)), zeroPointOf(in), weight, window);
  return in.withResultRank(program.permute(requantized(in, sums, weight), channelsFirst(rank)));
}

Tensor cat(const Lowering& in) {
  const auto values = in.node().input(0)->node()->inputs();
  const Quantization first = in.quantizationOf(values.front());
  const bool isGiven = in.node().inputs().size() > 2;
  const Quantization target = isGiven ? givenAt(in, 2, first) : first;
  const auto parts = c10::fmap(values, [&](const Value* value) {
    require(isGiven || in.quantizationOf(value) == first, "the parts are quantized differently");
    require(graph::specOf(value).rank() == in.result().rank(), "a part has another rank");
    return quantized(in, dequantized(in, value), target);
  });
  return in.program().concat(parts, wrapDim(in.constant(1).toInt(), in.result().rank()),
                             tensor::asSizes(in.result().strides));
}

/// With the reduced dimensions kept.
Tensor meanOf(const Lowering& in, Tensor x, const std::vector<int64_t>& dims) {
  require(product(x.sizes()) != 0, "the operand is empty");
  const Size count = product(c10::fmap(dims, [&](int64_t dim) { return x.sizes()[dim]; }));
  return in.reduce(tensor::Reducer::Sum, x, dims) / x.constant(count);
}

Tensor mean(const Lowering& in) {
  require(in.tensor(0).rank() > 0 && namedConstant(in, "dtype").isNone(),
          "the operand is 0-dim, or is converted");
  const Tensor steps = in.withResultRank(meanOf(in, in.operand(0), reducedDims(in)));
  return result(in, steps, in.quantizationOf(in.node().input(0)));
}

/// An operand of a normalization, which ATen reads as contiguous floats whatever its strides are.
Tensor parameter(const Lowering& in, size_t position, const Sizes& sizes) {
  const TensorSpec spec = in.tensor(position);
  require(
      spec.dtype == at::kFloat && spec.rank() == std::ssize(sizes) && graph::metaTensor(spec).is_contiguous(),
      "a parameter does not fit");
  for (size_t i = 0; i < sizes.size(); ++i) tensor::requireEqual(in.sizesOf(position)[i], sizes[i]);
  return in.operand(position);
}

Tensor batchNorm(const Lowering& in) {
  const Tensor x = dequantized(in);
  require(product(x.sizes()) != 0, "the operand is empty");
  const auto perChannel = [&](size_t position) {
    return along(parameter(in, position, {x.sizes()[1]}), 1, x);
  };
  const Tensor scale = perChannel(1) / apply(Op::Sqrt, perChannel(4) + in.constant(5).toDouble());
  return quantizedIfInRange(in, mulAdd(x, scale, perChannel(2) - perChannel(3) * scale), givenLast(in));
}

Tensor layerNorm(const Lowering& in) {
  const Tensor x = in.operand(0);
  const Sizes row = in.numbers(1);
  in.assumptions().guardEndsWith(x.sizes(), row);
  const auto dims = range(x.rank() - std::ssize(row), x.rank());
  const float step = in.quantizationOf(in.node().input(0)).scale;
  const Tensor centered = (x - meanOf(in, x, dims)) * step;
  Tensor y =
      centered * (1 / apply(Op::Sqrt, meanOf(in, centered * centered, dims) + in.constant(4).toDouble()));
  if (!in.isNone(2)) y = y * parameter(in, 2, row);
  if (!in.isNone(3)) y = y + parameter(in, 3, row);
  return quantizedIfInRange(in, y, givenLast(in));
}

Tensor hardTanh(const Lowering& in) {
  const Tensor x = atLeast(dequantized(in), in.constant(1).toScalar().toDouble());
  return quantized(in, atMost(x, in.constant(2).toScalar().toDouble()),
                   in.quantizationOf(in.node().input(0)));
}

Tensor hardSigmoid(Tensor x) {
  return atMost(atLeast(x + 3, 0), 6) / 6;
}

OpBuilder& lowerQuantized(OpBuilder&& builder, const Lower& lower) {
  return builder.set(&OpDef::quantizedLowering,
                     [lower](const Lowering& in) { return std::vector{lower(in)}; });
}

/// For ATen's operators whose lowerings for floats are right for steps too.
void keepQuantization(Definer& op, const std::string& overloads, bool rounds) {
  std::istringstream names(overloads);
  for (std::string name; names >> name;) {
    const auto& floats =
        op.definitions.at(name.find("::") == std::string::npos ? "aten::" + name : name).lowering;
    op(name).set(&OpDef::quantizedLowering, [floats, rounds](const Lowering& in) {
      const Quantization own = in.quantizationOf(in.node().input(0));
      in.quantizeResults(own);
      return rounds ? std::vector{result(in, floats(in).front(), own)} : floats(in);
    });
  }
}

}  // namespace

void defineQuantized(Definer& op) {
  const auto define = [&](const std::string& overloads, const Lower& lower) {
    lowerQuantized(op(overloads), lower).shapeFromAten().set(&OpDef::hasNoDerivative).lowersTo(lower);
  };
  define("quantize_per_tensor", quantize);
  define("dequantize.self dequantize.tensor", [](const Lowering& in) { return dequantized(in); });
  define("quantized::linear quantized::linear_relu", linear);
  define("quantized::linear_dynamic quantized::linear_relu_dynamic", linearOfFloats);
  define(
      "quantized::conv1d quantized::conv1d_relu quantized::conv2d.new quantized::conv2d_relu.new "
      "quantized::conv3d.new "
      "quantized::conv3d_relu.new",
      convolution);
  define("quantized::add quantized::add_relu", [](const Lowering& in) {
    return quantized(in, dequantized(in) + dequantized(in, 1), givenLast(in));
  });
  define("quantized::mul quantized::mul_relu", [](const Lowering& in) {
    return quantized(in, dequantized(in) * dequantized(in, 1), givenLast(in));
  });
  define("quantized::cat quantized::cat_relu", cat);
  define("quantized::sigmoid",
         [](const Lowering& in) { return quantized(in, sigmoidOf(dequantized(in)), givenLast(in)); });
  define("quantized::hardswish", [](const Lowering& in) {
    return quantized(in, dequantized(in) * hardSigmoid(dequantized(in)), givenLast(in));
  });
  define(
      "quantized::batch_norm quantized::batch_norm_relu quantized::batch_norm1d quantized::batch_norm1d_relu "
      "quantized::batch_norm2d quantized::batch_norm2d_relu quantized::batch_norm3d "
      "quantized::batch_norm3d_relu",
      batchNorm);
  define("quantized::layer_norm", layerNorm);
  // These two write to their operand if they are told to, though their schemas do not say so.
  define("quantized::relu6", [](const Lowering& in) {
    require(!namedFlag(in, "inplace"), "it writes to its operand");
    return quantized(in, atMost(atLeast(dequantized(in), 0), 6), in.quantizationOf(in.node().input(0)));
  });
  define("quantized::leaky_relu", [](const Lowering& in) {
    require(!namedFlag(in, "inplace"), "it writes to its operand");
    const Tensor x = dequantized(in);
    return quantized(in, select(x > 0, x, x * in.constant(1).toScalar().toDouble()), givenLast(in));
  });

  lowerQuantized(op("cat"), cat);
  lowerQuantized(op("hardtanh"), hardTanh);
  lowerQuantized(op("mean mean.dim"), mean);
  lowerQuantized(op("sigmoid"),
                 [](const Lowering& in) { return quantized(in, sigmoidOf(dequantized(in)), {0x1p-8, 0}); });
  lowerQuantized(op("hardsigmoid"),
                 [](const Lowering& in) { return quantized(in, hardSigmoid(dequantized(in)), {0x1p-8, 0}); });
  lowerQuantized(op("tanh"),
                 [](const Lowering& in) { return quantized(in, tanhOf(dequantized(in)), {0x1p-7, 128}); });
  keepQuantization(op, kViews, /*rounds=*/false);
  keepQuantization(op,
                   "contiguous clone dropout feature_dropout relu pad constant_pad_nd reflection_pad1d "
                   "reflection_pad2d upsample_nearest2d upsample_nearest2d.vec",
                   /*rounds=*/false);
  // A maximum over padding alone is the lowest step.
  keepQuantization(op,
                   "max_pool1d max_pool2d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d "
                   "upsample_bilinear2d upsample_bilinear2d.vec __interpolate __interpolate.scale_list "
                   "__interpolate.size_list __interpolate.size_list_scale_list",
                   /*rounds=*/true);
}

}  // namespace torchgraft::ops
