#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::tensor {

/// A function of one or two floats, such as `exp`, written as elementwise arithmetic. In a program it is one
/// node, which is stored, recomputed or hoisted as a whole. Its body appears only in the loops.
class ScalarFunction {
 public:
  /// The derivative, given the operand `x` and the result `y`.
  using Slope = Tensor (*)(Tensor x, Tensor y);
  /// Likewise, by each of two operands.
  using Slopes = std::array<Tensor, 2> (*)(Tensor a, Tensor b, Tensor y);

  constexpr ScalarFunction(std::string_view name, Tensor (*body)(Tensor), Slope slope = nullptr)
      : name_(name), unary_(body), slope_(slope) {}
  constexpr ScalarFunction(std::string_view name, Tensor (*body)(Tensor, Tensor), Slopes slopes = nullptr)
      : name_(name), binary_(body), slopes_(slopes) {}
  ScalarFunction(const ScalarFunction&) = delete;  // Nodes refer to it by its address.
  ScalarFunction& operator=(const ScalarFunction&) = delete;

  std::string_view name() const { return name_; }
  size_t operandCount() const { return unary_ != nullptr ? 1 : 2; }

  Tensor operator()(const std::vector<Tensor>& operands) const {
    return operands.back().program->map(Op::Apply, operands.back().dtype(), operands, this);
  }

  bool hasDerivative() const { return slope_ != nullptr || slopes_ != nullptr; }
  Tensor slope(size_t position, const std::vector<Tensor>& operands, Tensor y) const {
    return unary_ != nullptr ? slope_(operands[0], y) : slopes_(operands[0], operands[1], y).at(position);
  }

  /// Its arguments come first, and then literals and maps, all without dimensions.
  struct Body {
    std::vector<Node> nodes;
    int result;
  };

  Body body(DType dtype) const {
    Program program;
    const Tensor x = program.argument(dtype, {}, {});
    const Tensor result = unary_ != nullptr ? unary_(x) : binary_(x, program.argument(dtype, {}, {}));
    return {program.nodes(), result.id};
  }

 private:
  std::string_view name_;
  Tensor (*unary_)(Tensor) = nullptr;
  Tensor (*binary_)(Tensor, Tensor) = nullptr;
  Slope slope_ = nullptr;
  Slopes slopes_ = nullptr;
};

}  // namespace torchgraft::tensor
