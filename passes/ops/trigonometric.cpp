#include "passes/ops/families.h"
#include "passes/ops/float_math.h"

namespace torchgraft::ops {
namespace {

using namespace math;
using tensor::ScalarFunction;

/// sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.
Tensor sinPolynomial(Tensor x) {
  return polynomial(x, {-0.16666654763964184, 0.008332166383198494, -0.0001951565789587986},
                    {-0.1666666666666663, 0.008333333333322144, -0.00019841269829581727,
                     2.7557313610319017e-06, -2.5050744880386453e-08, 1.5896003712443782e-10});
}

/// cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.
Tensor cosPolynomial(Tensor x) {
  return polynomial(x,
                    {-0.4999999971947014, 0.04166662265979757, -0.0013886742154113538, 2.438836789297274e-05},
                    {-0.5, 0.041666666666666484, -0.001388888888886327, 2.48015872846704e-05,
                     -2.7557313249123904e-07, 2.0875596943188347e-09, -1.135393049857823e-11});
}

/// x - n pi / 2, in float64. Every product but the last is exact, so it takes no fused multiply-add.
Tensor reducedAngle(Tensor x, Tensor n) {
  if (x.dtype() == DType::Float32) {  // 2 / pi, in pieces of 29 bits.
    Tensor quarters = -n;
    for (const double piece : {0x1.45f306dp-1, 0x1.9391054p-30, 0x1.4fe13abe8fa9ap-59})
      quarters = mulAdd(x.cast(DType::Float64), piece, quarters);
    return quarters * (std::numbers::pi / 2);
  }
  // pi / 2 in pieces of 33 bits, for n below 2^20.
  for (const double piece : {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2e0p-69, 0x1.b839a252049c1p-104})
    x = mulAdd(n, -piece, x);
  return x;
}

/// Only huge angles branch, to the C library.
Tensor sinOrCos(Tensor x, bool isCos) {
  const double limit = byPrecision(x.dtype(), 0x1p+44, 1e6);
  const Tensor shifted = mulAdd(x.cast(DType::Float64), 2 * std::numbers::inv_pi, rounder(DType::Float64));
  const Tensor r = reducedAngle(x, shifted - rounder(DType::Float64)).cast(x.dtype());

  const Tensor z = r * r;
  const Tensor sine = r * mulAdd(z, sinPolynomial(z), 1);
  const Tensor cosine = mulAdd(z, cosPolynomial(z), 1);
  const Tensor quadrant = bitsOf(shifted).cast(infoOf(x.dtype()).bits) + (isCos ? 1 : 0);
  const Tensor value = select(eq(quadrant & 1, 0), sine, cosine);
  const Tensor sign = (quadrant & 2) << (8 * bytesOf(x.dtype()) - 2);
  return apply(isCos ? Op::LibmCos : Op::LibmSin, abs(x) > limit, x,
               (bitsOf(value) ^ sign).bitcast(x.dtype()));
}

Tensor sin(Tensor x) {
  return sinOrCos(x, /*isCos=*/false);
}

Tensor cos(Tensor x) {
  return sinOrCos(x, /*isCos=*/true);
}

/// The two share their reduction and their polynomials.
Tensor tan(Tensor x) {
  return sin(x) / cos(x);
}

/// quarters * pi / 2 + angle, where `quarters` is 0, 1 or 2.
Tensor turned(Tensor angle, Tensor quarters) {
  const auto [high, low] = byPrecision(angle.dtype(), Split{0x1.921fb6p+0, -0x1.777a5cp-25},
                                       Split{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54});
  return mulAdd(quarters, high, mulAdd(quarters, low, angle));
}

/// atan(t) = t + t^3 P(t^2), for |t| <= 1.
Tensor atanPolynomial(Tensor x) {
  return polynomial(x,
                    {-0.3333316696529814, 0.19994137196474626, -0.1421420909378978, 0.10678940221003759,
                     -0.0758057821719898, 0.043553543133949026, -0.016581188096927272, 0.0029745918719452456},
                    {-0.33333333333331994, 0.19999999999774842, -0.14285714272356048, 0.11111110705567831,
                     -0.09090901658264909, 0.07692217321578901, -0.06665892191862803, 0.058774751895495615,
                     -0.052398890144151736, 0.04675897941367231, -0.04097069362324372, 0.034145299756137615,
                     -0.025930769761691876, 0.01708410297482341, -0.009265323326920531, 0.003900412045953579,
                     -0.0011807556681657874, 0.00022684616864491778, -2.066204416371236e-05});
}

Tensor atanUpToOne(Tensor t) {
  const Tensor z = t * t;
  return mulAdd(t * z, atanPolynomial(z), t);
}

Tensor atan(Tensor x) {
  const Tensor isSteep = abs(x) > 1;
  const Tensor angle = atanUpToOne(select(isSteep, 1 / abs(x), abs(x)));
  return withSignOf(x, select(isSteep, turned(-angle, x.constant(1)), angle));
}

Tensor atan2(Tensor y, Tensor x) {
  const Tensor isSteep = abs(y) > abs(x);
  const Tensor isLeft = bitsOf(x) < 0;
  const Tensor ratio = select(isSteep, abs(x), abs(y)) / select(isSteep, abs(y), abs(x));
  // Two zeros, or two infinities, have no ratio.
  const Tensor angle = atanUpToOne(select(eq(abs(x), abs(y)), ne(x, 0).cast(x.dtype()), ratio));
  const Tensor quarters = select(isSteep, 1, select(isLeft, 2, x.constant(0)));
  return withSignOf(y, turned(select(isSteep ^ isLeft, -angle, angle), quarters));
}

/// asin(s) = s + s^3 P(s^2), for |s| <= 1/2.
Tensor asinPolynomial(Tensor x) {
  return polynomial(x,
                    {0.16666753927727346, 0.07495241784212024, 0.04547709677687594, 0.024147612294151705,
                     0.042218546452952255},
                    {0.16666666666665383, 0.07500000000343049, 0.04464285682348075, 0.03038195933125114,
                     0.022371753524885737, 0.017359771065134047, 0.013884598998377616, 0.012173275453048816,
                     0.006510870724069529, 0.01957385805767444, -0.01629399835661941, 0.03195891456643849});
}

/// Up to 1/2, asin(|x|). Beyond, acos(|x|) / 2, which is asin(sqrt((1 - |x|) / 2)).
Tensor smallAngle(Tensor x) {
  const Tensor isSmall = abs(x) <= 0.5;
  const Tensor z = select(isSmall, x * x, (1 - abs(x)) * 0.5);
  const Tensor s = select(isSmall, abs(x), apply(Op::Sqrt, z));
  return mulAdd(s * z, asinPolynomial(z), s);
}

Tensor asin(Tensor x) {
  const Tensor angle = smallAngle(x);
  return withSignOf(x, select(abs(x) <= 0.5, angle, turned(angle * -2, x.constant(1))));
}

Tensor acos(Tensor x) {
  const Tensor angle = withSignOf(x, smallAngle(x));
  const Tensor isSmall = abs(x) <= 0.5;
  return turned(select(isSmall, -angle, angle + angle), select(isSmall, 1, select(x < 0, 2, x.constant(0))));
}

extern const ScalarFunction kCos;

constexpr ScalarFunction kSin("sin", sin, [](Tensor x, Tensor) { return kCos({x}); });
constexpr ScalarFunction kCos("cos", cos, [](Tensor x, Tensor) { return -kSin({x}); });
constexpr ScalarFunction kTan("tan", tan, [](Tensor, Tensor y) { return y * y + 1; });
constexpr ScalarFunction kAsin("asin", asin, [](Tensor x, Tensor) { return 1 / apply(Op::Sqrt, 1 - x * x); });
constexpr ScalarFunction kAcos("acos", acos,
                               [](Tensor x, Tensor) { return -1 / apply(Op::Sqrt, 1 - x * x); });
constexpr ScalarFunction kAtan("atan", atan, [](Tensor x, Tensor) { return 1 / (x * x + 1); });
constexpr ScalarFunction kAtan2("atan2", atan2, [](Tensor y, Tensor x, Tensor) {
  const Tensor scale = 1 / (y * y + x * x);
  return std::array{x * scale, -y * scale};
});

}  // namespace

void defineTrigonometry(Definer& op) {
  op("sin").pointwise(promoteToFloat).lowersTo(kSin);
  op("cos").pointwise(promoteToFloat).lowersTo(kCos);
  op("tan").pointwise(promoteToFloat).lowersTo(kTan);
  op("asin").pointwise(promoteToFloat).lowersTo(kAsin);
  op("acos").pointwise(promoteToFloat).lowersTo(kAcos);
  op("atan").pointwise(promoteToFloat).lowersTo(kAtan);
  op("atan2").pointwise(promoteToFloat, {0, 1}).lowersTo(kAtan2);
}

}  // namespace torchgraft::ops
