// Exponentials, logarithms, and the functions that are built on them.

#include "passes/ops/exponential.h"

#include "passes/ops/families.h"
#include "passes/ops/float_math.h"
#include "passes/ops/gradients.h"

namespace torchgraft::ops {
namespace {

using namespace math;
using tensor::ScalarFunction;

Tensor exp2(Tensor x) {
  const Tensor bounded = atLeast(x, byPrecision(x.dtype(), -152, -1077));
  return select(x < byPrecision(x.dtype(), 128, 1024), splitPowerOfTwo(bounded).value(), x + kInfinity);
}

Tensor expm1(Tensor x) {
  const Exponential e = splitExponential(atMost(atLeast(x, -40), largestLog(x.dtype()) + 0.1));
  const Tensor halfPower =
      e.scale(x.constant(0.5));  // The whole power may overflow where the result does not.
  const Tensor half = mulAdd(halfPower, e.fraction, halfPower - 0.5);
  return select(abs(x) < 1e-18, x, half + half);
}

Tensor tanh(Tensor x) {
  const Tensor magnitude = atMost(abs(x), 20);
  const Exponential e = splitExponential(magnitude + magnitude);
  const Tensor power = e.scale(x.constant(1));
  const Tensor expm1 = mulAdd(power, e.fraction, power - 1);
  return withSignOf(x, expm1 / (expm1 + 2));
}

/// A quarter of exp(|x|) and of expm1(|x|), which are finite wherever sinh and cosh are.
std::pair<Tensor, Tensor> quarterExponentials(Tensor x) {
  const Exponential e = splitExponential(atMost(abs(x), largestLog(x.dtype()) + 1));
  const Tensor power = e.scale(x.constant(0.25));
  return {mulAdd(power, e.fraction, power), mulAdd(power, e.fraction, power - 0.25)};
}

/// (expm1 + expm1 / exp) / 2, in which nothing cancels.
Tensor sinh(Tensor x) {
  const auto [exp, expm1] = quarterExponentials(x);
  return select(abs(x) < 1e-18, x, withSignOf(x, mulAdd(expm1 / exp, 0.5, expm1 + expm1)));
}

Tensor cosh(Tensor x) {
  const Tensor exp = quarterExponentials(x).first;
  return exp + exp + 0.125 / atMost(exp, 1e18);  // Keeps subnormals out of the division.
}

Tensor sigmoid(Tensor x) {
  const Tensor small = finiteExp(-abs(x));
  const Tensor normal = atLeast(small, 1e-20);  // Keeps subnormals out of the division.
  const Tensor quotient = select(x < 0, normal, 1) / (normal + 1);
  return select(x < -40, small, select(eq(x, x), quotient, x));
}

Tensor log1p(Tensor x) {
  const Tensor sum = x + 1;
  const Tensor lost = (x - (sum - 1)) / sum;
  const Tensor corrected = select((sum > 0) & (sum < 1e18), log(sum) + lost, log(sum));
  return select(eq(sum, 1), x, corrected);
}

Tensor log2(Tensor x) {
  const Logarithm parts(x);
  return withSpecialLogarithms(x, mulAdd(parts.ofMantissa(), std::numbers::log2e, parts.n));
}

Tensor log10(Tensor x) {
  constexpr Split kLog10Of2{0x1.3441p-2, 0x1.a84fbcff7989p-21};
  const Logarithm parts(x);
  const Tensor small = mulAdd(parts.ofMantissa(), std::numbers::log10e, parts.n * kLog10Of2.low);
  return withSpecialLogarithms(x, mulAdd(parts.n, kLog10Of2.high, small));
}

/// log(erfc(x)) = x P(x), from 0 to where erf rounds to 1: 4, or 6 in float64.
Tensor logErfcPolynomial(Tensor x) {
  return polynomial(
      x,
      {-1.1283791735765318, -0.6366192158183633, -0.10278002239250747, 0.01916359236616503,
       0.00013656241703215142, -0.0016388139467047905, 0.0006149685580885522, -0.0001119364992796999,
       8.538407183225212e-06},
      {-1.1283791670955126,     -0.6366197723675937,    -0.1027726033011479,     0.019128446989015835,
       0.00020919490595225522,  -0.001696208072224932,  0.0005901344892081035,   -2.5911886609502222e-05,
       -6.440113332201078e-05,  2.9537638005357528e-05, -3.1122995876488257e-06, -3.2003861289107586e-06,
       2.0995804438135113e-06,  -6.164093377427686e-07, 3.842915110796873e-08,   5.332463979442786e-08,
       -3.001754935253987e-08,  9.451827127477686e-09,  -2.0640906657817858e-09, 3.2566286839401804e-10,
       -3.6746014259727095e-11, 2.826557380333446e-12,  -1.331172789347842e-13,  2.8989953585767983e-15});
}

/// -expm1(log(erfc(x))), in which nothing cancels.
Tensor erf(Tensor x) {
  const Tensor magnitude = atMost(abs(x), byPrecision(x.dtype(), 4, 6));
  const Exponential erfc = splitExponential(magnitude * logErfcPolynomial(magnitude));
  const Tensor power = erfc.scale(x.constant(-1));
  return withSignOf(x, mulAdd(power, erfc.fraction, power + 1));
}

extern const ScalarFunction kCosh;

constexpr ScalarFunction kExp("exp", math::exp, [](Tensor, Tensor y) { return y; });
constexpr ScalarFunction kExp2("exp2", exp2, [](Tensor, Tensor y) { return y * std::numbers::ln2; });
constexpr ScalarFunction kExpm1("expm1", expm1, [](Tensor, Tensor y) { return y + 1; });
constexpr ScalarFunction kSigmoid("sigmoid", sigmoid, [](Tensor, Tensor y) { return (1 - y) * y; });
constexpr ScalarFunction kSinh("sinh", sinh, [](Tensor x, Tensor) { return kCosh({x}); });
constexpr ScalarFunction kCosh("cosh", cosh, [](Tensor x, Tensor) { return kSinh({x}); });
constexpr ScalarFunction kTanh("tanh", tanh, [](Tensor, Tensor y) { return mulAdd(-y, y, 1); });
constexpr ScalarFunction kErf("erf", erf, [](Tensor x, Tensor) {
  return kExp({-(x * x)}) * (2 * std::numbers::inv_sqrtpi);
});
constexpr ScalarFunction kLog("log", math::log, [](Tensor x, Tensor) { return 1 / x; });
constexpr ScalarFunction kLog1p("log1p", log1p, [](Tensor x, Tensor) { return 1 / (x + 1); });
constexpr ScalarFunction kLog2("log2", log2, [](Tensor x, Tensor) { return std::numbers::log2e / x; });
constexpr ScalarFunction kLog10("log10", log10, [](Tensor x, Tensor) { return std::numbers::log10e / x; });

Tensor logaddexp(const Lowering& in) {
  const Tensor a = in[0];
  const Tensor b = in[1];
  const Tensor distance = select(eq(a, b), 0, abs(a - b));  // Equal infinities would give NaN.
  const Tensor y = maximum(a, b) + kLog1p({kExp({-distance})});
  return in.isDifferentiated() ? withSlopes(y, {{a, kSigmoid({a - b})}, {b, kSigmoid({b - a})}}) : y;
}

}  // namespace

Tensor sigmoidOf(Tensor x) {
  return kSigmoid({x});
}

Tensor logOf(Tensor x) {
  return kLog({x});
}

Tensor tanhOf(Tensor x) {
  return kTanh({x});
}

void defineExponentials(Definer& op) {
  op("exp").pointwise(promoteToFloat).lowersTo(kExp);
  op("sinh").pointwise(promoteToFloat).lowersTo(kSinh);
  op("cosh").pointwise(promoteToFloat).lowersTo(kCosh);
  op("tanh").pointwise(promoteToFloat).lowersTo(kTanh);
  op("erf").pointwise(promoteToFloat).lowersTo(kErf);
  op("log").pointwise(promoteToFloat).lowersTo(kLog);
  op("log2").pointwise(promoteToFloat).lowersTo(kLog2);
  op("log10").pointwise(promoteToFloat).lowersTo(kLog10);
  op("exp2").pointwise(promoteToFloat).lowersTo(kExp2, Subnormals::Flushed);
  op("expm1").pointwise(promoteToFloat).lowersTo(kExpm1, Subnormals::Flushed);
  op("sigmoid").pointwise(promoteToFloat).lowersTo(kSigmoid, Subnormals::Flushed);
  op("log1p").pointwise(promoteToFloat).lowersTo(kLog1p, Subnormals::Flushed);
  op("logaddexp").pointwise(floatType, {0, 1}).lowersTo(logaddexp);
}

}  // namespace torchgraft::ops
