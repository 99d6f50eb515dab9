// Powers and roots.
#include <torch/csrc/jit/ir/constants.h>

#include "passes/ops/exponential.h"
#include "passes/ops/families.h"
#include "passes/ops/float_math.h"

namespace torchgraft::ops {
namespace {

using namespace math;
using tensor::ScalarFunction;

/// A float64 with twice the precision. `high` has 21 bits, so that the product of two is exact without fused
/// multiply-add.
struct Extended {
  Tensor high;
  Tensor low;
};

Tensor firstBits(Tensor x) {
  return (bitsOf(x) & (int64_t{-1} << 32)).bitcast(DType::Float64);
}

/// Of an exact number and a much smaller one.
Extended sumOf(Tensor large, Tensor small) {
  const Tensor high = firstBits(large + small);
  return {high, small - (high - large)};
}

/// 3 atanh(s) / s = 3 + s^2 + s^4 P(s^2), for |s| <= 3 - 2 sqrt(2). The error is below 2^-64.
Tensor atanhPolynomial(Tensor x) {
  return polynomial(x, {},
                    {0.6000000000000344, 0.4285714285512393, 0.33333333784630664, 0.27272676118663086,
                     0.23080156610333502, 0.1988473120540847, 0.19799224569308888});
}

/// An error in the logarithm grows by up to 745 in a power, so it needs ten more bits than a float64 has.
Extended extendedLog(Tensor x) {
  constexpr Split kTwoThirds{0x1.555555p-1, 0x1.5555555555555p-27};
  const Logarithm parts(x);
  const Tensor& f = parts.f;

  // log(1 + f) = 2/3 s (3 atanh(s) / s), with s = f / (f + 2).
  const Tensor reciprocal = 1 / (f + 2);
  const Tensor s = f * reciprocal;
  const Tensor sHigh = firstBits(s);
  const Extended divisor = sumOf(f.constant(2), f);
  const Tensor sLow = ((f - sHigh * divisor.high) - sHigh * divisor.low) * reciprocal;
  const Tensor z = s * s;
  const Tensor rest = mulAdd(z * z, atanhPolynomial(z), sLow * (s + sHigh));
  const Tensor seriesHigh = firstBits(sHigh * sHigh + 3 + rest);
  const Tensor seriesLow = rest - ((seriesHigh - 3) - sHigh * sHigh);
  const Extended product = sumOf(sHigh * seriesHigh, mulAdd(sLow, seriesHigh, seriesLow * s));

  const Tensor whole = parts.n * ln2(DType::Float64).high;
  const Tensor large = product.high * kTwoThirds.high;
  const Tensor small =
      mulAdd(product.low, 2.0 / 3, mulAdd(product.high, kTwoThirds.low, parts.n * ln2(DType::Float64).low));
  const Tensor high = firstBits(whole + large + small);
  return {high, small - ((high - whole) - large)};
}

/// exp(y log(x)) for x >= 0, with NaN where that product is.
Tensor magnitudeInFloat64(Tensor x, Tensor y) {
  const Extended logarithm = extendedLog(x);
  const Tensor large = firstBits(y) * logarithm.high;
  const Tensor small = mulAdd(y - firstBits(y), logarithm.high, y * logarithm.low);
  const Tensor product = select((x > 0) & (x < kInfinity), large + small, y * withSpecialLogarithms(x, x));
  const Tensor result = finiteExp(product, select(abs(product) < 1000, small - (product - large), 0));
  // The tail can carry the largest results into the bits of a NaN.
  return select((product <= largestLog(DType::Float64)) & eq(result, result), result, product + kInfinity);
}

Tensor magnitudeInFloat32(Tensor x, Tensor y) {
  const Tensor product = y.cast(DType::Float64) * math::log(x.cast(DType::Float64));
  const Exponential e = splitExponential(atMost(atLeast(product, -110), 100));
  return select(eq(product, product), e.scale(e.fraction + 1), product).cast(DType::Float32);
}

/// As C's pow.
Tensor pow(Tensor x, Tensor y) {
  // Any larger exponent gives 0, 1 or infinity just as well, and is an even integer too.
  const Tensor bounded = atMost(atLeast(y, -0x1p70), 0x1p70);
  const Tensor magnitude = byPrecision(x.dtype(), &magnitudeInFloat32, &magnitudeInFloat64)(abs(x), bounded);
  const Tensor isInteger = eq(apply(Op::Floor, y), y);
  const Tensor isOdd = isInteger & ne(apply(Op::Floor, y * 0.5), y * 0.5);
  const Tensor isReal = isInteger | (x >= 0) | eq(x, -kInfinity);
  const Tensor result = select(isReal, select(isOdd, withSignOf(x, magnitude), magnitude), std::nan(""));
  return select(eq(x, 1) | eq(y, 0), 1, result);
}

constexpr ScalarFunction kPow("pow", pow, [](Tensor x, Tensor exponent, Tensor y) {
  return std::array{select(eq(exponent, 0), 0, exponent * kPow({x, exponent - 1})),
                    select(eq(x, 0) & (exponent >= 0), 0, y * logOf(x))};
});

Tensor generalPower(const Lowering& in) {
  require(isFloat(in.resultType()), "an integer power is left to ATen");
  return flushed(kPow({bailOutIfFlushed(in[0]), bailOutIfFlushed(in[1])}));
}

Tensor byRepeatedSquaring(Tensor x, uint64_t exponent) {
  if (exponent == 1) return x;
  const Tensor root = byRepeatedSquaring(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

/// ATen too has formulas of their own for 0, 1, 2, 3, 0.5, -0.5, -1 and -2.
Tensor powerOfConstant(const Lowering& in) {
  constexpr double kLargestSquaredExponent = 64;
  const at::Scalar constant = in.constant(1).toScalar();
  const double exponent = constant.toDouble();
  const Tensor x = in[0];
  if (exponent == 0) return in.program().broadcast(x.constant(1), x.sizes());
  if (!isFloat(x.dtype())) return byRepeatedSquaring(x, constant.toLong());
  if (exponent == 1 || exponent == 2 || exponent == 3)
    return byRepeatedSquaring(x, static_cast<uint64_t>(exponent));
  if (exponent == 0.5) return apply(Op::Sqrt, bailOutIfFlushed(x));
  if (exponent == -0.5) return 1 / apply(Op::Sqrt, x);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / (x * x);
  if (x.dtype() != DType::Float32 || exponent != std::trunc(exponent) ||
      std::abs(exponent) > kLargestSquaredExponent)
    return flushed(kPow({bailOutIfFlushed(x), x.constant(exponent)}));
  const Tensor wide =
      byRepeatedSquaring(bailOutIfFlushed(x).cast(DType::Float64), static_cast<uint64_t>(std::abs(exponent)));
  return (exponent > 0 ? wide : 1 / wide).cast(DType::Float32);
}

TensorSpec powerOfConstantShape(const Operands& operands) {
  require(c10::isFloatingType(promotedType(operands, {0, 1})) ||
              sampleNumber(operands.node().input(1)).toDouble() >= 0,
          "an integer has a negative exponent");
  return pointwiseShape(operands, numberType, {0}, {0, 1});
}

TensorSpec powerOfNumberShape(const Operands& operands) {
  const TensorSpec result = pointwiseShape(operands, numberType, {1}, {0, 1});
  return result.withSizes(result.sizes);
}

}  // namespace

void definePowers(Definer& op) {
  op("pow.Tensor_Scalar")
      .pointwise(powerOfConstantShape)
      .set(&OpDef::fixedNumbers, std::vector<std::string>{"exponent"})
      .lowersTo(powerOfConstant);
  op("pow.Tensor_Tensor")
      .pointwise(numberType, {0, 1})
      .set(&OpDef::function, &kPow)
      .lowersTo(generalPower)
      .except("integers to the power of a tensor");
  op("pow.Scalar").pointwise(powerOfNumberShape).lowersTo(generalPower);
  op("square").pointwise(numberType).decomposesTo("pow(self, 2)");
  op("sqrt").pointwise(promoteToFloat).lowersTo([](const Lowering& in) {
    return apply(Op::Sqrt, bailOutIfFlushed(in[0]));
  });
  op("rsqrt").pointwise(promoteToFloat).lowersTo([](const Lowering& in) {
    return 1 / apply(Op::Sqrt, in[0]);
  });
}

}  // namespace torchgraft::ops
