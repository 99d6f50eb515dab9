#include <torch/csrc/jit/ir/constants.h>

#include "passes/decompose/families.h"

namespace torchgraft::passes {
namespace {

/// addmm skips a term whose factor is zero, NaN and all. So the rule must know which are. It also skips an
/// empty product, which a factor that is not finite would turn into NaN.
Condition hasFactors(bool isBetaZero) {
  return [isBetaZero](const Match& match) {
    const auto beta = torch::jit::toIValue(match["beta"]);
    const auto alpha = torch::jit::toIValue(match["alpha"]);
    return beta && alpha && beta->toScalar().equal(0) == isBetaZero && !alpha->toScalar().equal(0) &&
           std::isfinite(std::abs(alpha->toScalar().toComplexDouble()));
  };
}

}  // namespace

std::vector<Rule> linearRules() {
  return {
      Rule("linear", "linear(x, w, b)")
          .when(isNone("b"), "matmul(x, t(w))")
          .when(isTensor("b"), "add(matmul(x, t(w)), b)"),
      Rule("mm", "mm(a, b) | bmm(a, b)", "matmul(a, b)"),
      Rule("addmm", "addmm(c, a, b) | baddbmm(c, a, b)", "add(matmul(a, b), c)"),
      Rule("scaled_addmm",
           "addmm(c, a, b, beta=beta, alpha=alpha) | baddbmm(c, a, b, beta=beta, alpha=alpha)")
          .when(hasFactors(/*isBetaZero=*/true), "mul(matmul(a, b), alpha)")
          .when(hasFactors(/*isBetaZero=*/false), "add(mul(matmul(a, b), alpha), c, alpha=beta)"),
  };
}

}  // namespace torchgraft::passes
