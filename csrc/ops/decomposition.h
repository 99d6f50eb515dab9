// Writes an operator in terms of others, where ranks or options decide the formula.
//
// A plan's sizes may be symbolic, so an expression never has the number that an operand's size happens to be.
// It says `size(x, 1)`, which is folded afterwards.
#pragma once

#include <torchgraft/pattern.h>
#include <torchgraft/shape.h>

#include "csrc/tensor/dtype.h"

namespace torchgraft::ops {

using tensor::kInfinity;

using Dims = std::vector<int64_t>;

/// A call of a TorchScript operator, or a constant. One that is used twice is computed once.
class Expr {
 public:
  explicit Expr(Pattern pattern) : pattern_(std::move(pattern)) {}
  // NOLINTBEGIN(google-explicit-constructor)
  template <class Number>
    requires std::is_arithmetic_v<Number> || std::is_same_v<Number, at::ScalarType>
  Expr(Number number) : Expr(Pattern::constant(number)) {}
  Expr(const Dims& list);
  Expr(const std::vector<Expr>& list);
  // NOLINTEND(google-explicit-constructor)

  /// The results of an operator that has several. Null stands for one that the call does not ask for.
  static Expr tuple(const std::vector<std::optional<Expr>>& results);

  const Pattern& pattern() const { return pattern_; }

 private:
  Pattern pattern_;
};

/// `op` is a name such as "softmax" or "to.dtype". TorchScript picks the overload.
Expr callWith(const std::string& op, const std::vector<Expr>& operands);

template <class... Rest>
Expr call(const std::string& op, const Rest&... operands) {
  return callWith(op, {Expr(operands)...});
}

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
/// a + alpha * b, rounded once.
Expr addScaled(const Expr& a, const Expr& b, const Expr& alpha);
Expr where(const Expr& condition, const Expr& a, const Expr& b);
Expr size(const Expr& x, int64_t dim);
Expr productOf(const std::vector<Expr>& factors);
/// The i-th of `count` equal parts along a dimension, which is not negative.
Expr partOf(const Expr& x, int64_t dim, int64_t i, int64_t count);

/// It is `x`, but a plan that meets the condition runs the original nodes. For values on which ATen's result
/// is an accident of its algorithm, as when a square overflows.
Expr bailOutIf(const Expr& x, const Expr& condition);
inline constexpr const char* kBailOut = "torchgraft::bail_out_if";

/// These two are `y`, and add nodes only to a plan that computes gradients. The first has the derivative
/// `slope` by `x`, and the second has none.
Expr withSlope(const Expr& y, const Expr& x, const Expr& slope);
Expr detached(const Expr& y);
inline constexpr const char* kWithSlope = "torchgraft::with_slope";
/// A square root whose derivative at 0 is 0, as that of a norm is.
Expr rootOfSquares(const Expr& squares);

/// first, first + 1, ..., end - 1
Dims range(int64_t first, int64_t end);

/// One node, as its decomposition sees it. That does not apply if it throws Unsupported, as the getters of
/// Operands do for whatever is not known.
class Decomposition : public Operands {
 public:
  using Operands::Operands;

  /// Matches every call of an overload, with a wildcard for each name in its schema.
  static Pattern patternOf(const c10::FunctionSchema& schema);

  Expr operator[](size_t position) const;
  Expr named(const std::string& name) const;
  /// Of a list of tensors.
  Expr element(size_t position, int64_t index) const;

  /// The first operand. Throws Unsupported unless all tensor operands but masks share its dtype, and that is
  /// float32 or float64: ATen computes on narrower floats in float32, which the pieces would not.
  TensorSpec wideFloat() const;
};

}  // namespace torchgraft::ops
