#include "csrc/ops/decomposition.h"

#include <numeric>

#include "csrc/graph/modes.h"
#include "csrc/ops/registry.h"

namespace torchgraft::ops {
namespace {

std::vector<Pattern> patternsOf(const std::vector<Expr>& all) {
  return c10::fmap(all, [](const Expr& one) { return one.pattern(); });
}

}  // namespace

Expr::Expr(const Dims& list) : Expr(std::vector<Expr>(list.begin(), list.end())) {}

Expr::Expr(const std::vector<Expr>& list) : Expr(Pattern::list(patternsOf(list))) {}

Expr Expr::tuple(const std::vector<std::optional<Expr>>& results) {
  return Expr(Pattern::tuple(c10::fmap(results, [](const std::optional<Expr>& one) {
    return one ? one->pattern() : Pattern::wildcard("_");
  })));
}

Expr callWith(const std::string& op, const std::vector<Expr>& operands) {
  return Expr(Pattern::call(op, patternsOf(operands)));
}

Expr operator+(const Expr& a, const Expr& b) {
  return call("add", a, b);
}

Expr operator-(const Expr& a, const Expr& b) {
  return call("sub", a, b);
}

Expr operator*(const Expr& a, const Expr& b) {
  return call("mul", a, b);
}

Expr operator/(const Expr& a, const Expr& b) {
  return call("div", a, b);
}

Expr operator-(const Expr& a) {
  return call("neg", a);
}

Expr addScaled(const Expr& a, const Expr& b, const Expr& alpha) {
  return Expr(Pattern::call("add", {a.pattern(), b.pattern()}, {{"alpha", alpha.pattern()}}));
}

Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  return call("where", condition, a, b);
}

Expr size(const Expr& x, int64_t dim) {
  return call("size", x, dim);
}

Expr productOf(const std::vector<Expr>& factors) {
  return factors.empty()
             ? 1
             : std::accumulate(factors.begin() + 1, factors.end(), factors.front(), std::multiplies());
}

Expr partOf(const Expr& x, int64_t dim, int64_t i, int64_t count) {
  return call("select", call("unflatten", x, dim, Dims{count, -1}), dim, i);
}

Expr bailOutIf(const Expr& x, const Expr& condition) {
  return call(kBailOut, x, condition);
}

Expr withSlope(const Expr& y, const Expr& x, const Expr& slope) {
  return graph::Modes::assumed().gradients == graph::Gradients::Computed ? call(kWithSlope, y, x, slope) : y;
}

Expr detached(const Expr& y) {
  return graph::Modes::assumed().gradients == graph::Gradients::Computed ? call("detach", y) : y;
}

Expr rootOfSquares(const Expr& squares) {
  const Expr root = call("sqrt", squares);
  return withSlope(root, squares, where(call("eq", root, 0), 0, call("reciprocal", root * 2)));
}

Dims range(int64_t first, int64_t end) {
  Dims values(std::max<int64_t>(end - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

Pattern Decomposition::patternOf(const c10::FunctionSchema& schema) {
  const auto operands = c10::fmap(schema.arguments(), [](const c10::Argument& argument) {
    const Pattern wildcard = Pattern::wildcard(argument.name());
    return *argument.type() == *c10::ListType::ofTensors() ? Pattern::list({Pattern::repeated(wildcard)})
                                                           : wildcard;
  });
  return Pattern::callOf({.names = {overloadName(schema)}, .listsAllOperands = true}, operands);
}

Expr Decomposition::operator[](size_t position) const {
  return named(node().schema().arguments().at(position).name());
}

Expr Decomposition::named(const std::string& name) const {
  if (!node().schema().argumentIndexWithName(name))
    throw std::logic_error(overloadName(node()) + " has no operand '" + name + "'");
  return Expr(Pattern::wildcard(name));
}

Expr Decomposition::element(size_t position, int64_t index) const {
  return Expr(Pattern::element((*this)[position].pattern(), index));
}

TensorSpec Decomposition::wideFloat() const {
  TensorSpec self = tensor(0);
  graph::require(self.dtype == at::kFloat || self.dtype == at::kDouble,
                 "the operand is not float32 or float64");
  for (size_t i = 1; i < node().inputs().size(); ++i) {
    const bool isMask = node().schema().arguments()[i].name().ends_with("mask");
    graph::require(isMask || !isTensor(i) || tensor(i).dtype == self.dtype, "the operands differ in dtype");
  }
  return self;
}

}  // namespace torchgraft::ops
