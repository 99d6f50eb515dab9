#include "csrc/ops/promotion.h"

#include <ATen/native/TypeProperties.h>
#include <torch/csrc/jit/ir/constants.h>

#include <cfloat>

#include "csrc/graph/modes.h"
#include "csrc/ops/registry.h"

namespace torchgraft::ops {

using torch::jit::toIValue;
using torch::jit::Value;

using at::ScalarType;

ScalarType anyType(ScalarType dtype) {
  return dtype;
}

ScalarType realType(ScalarType dtype) {
  require(!c10::isComplexType(dtype), "the operator is not defined for complex numbers");
  return dtype;
}

ScalarType numberType(ScalarType dtype) {
  require(dtype != at::kBool, "the operator is not defined for bool");
  return realType(dtype);
}

ScalarType floatType(ScalarType dtype) {
  require(c10::isFloatingType(dtype), "the operator is defined only for floats");
  return dtype;
}

ScalarType integerType(ScalarType dtype) {
  require(c10::isIntegralType(dtype, /*includeBool=*/true), "the operator is not defined for floats");
  return dtype;
}

ScalarType promoteToFloat(ScalarType dtype) {
  return c10::isIntegralType(dtype, /*includeBool=*/true) ? graph::Modes::assumed().defaultDtype : dtype;
}

std::optional<tensor::DType> storedType(ScalarType dtype) {
  const auto row = std::ranges::find(tensor::kDTypes, c10::toString(dtype), &tensor::DTypeInfo::atenName);
  return row == tensor::kDTypes.end() ? std::nullopt : std::optional(row->dtype);
}

std::optional<tensor::DType> kernelType(ScalarType dtype) {
  const auto type = storedType(dtype);
  return type && (isFloat(*type) || !isNarrow(*type)) ? type : std::nullopt;
}

tensor::DType requireKernelType(ScalarType dtype) {
  const auto type = kernelType(dtype);
  if (!type) throw Unsupported(c10::str("kernels do not handle ", dtype));
  return *type;
}

at::ScalarType promotedType(const Operands& operands, at::ArrayRef<size_t> positions) {
  at::native::ResultTypeState state;
  for (const size_t position : positions) {
    if (operands.isNone(position)) continue;
    const Value* value = operands.node().input(position);
    const auto constant = toIValue(value);
    if (operands.isTensor(position)) {
      // A constant may be a traced Python number, which promotes as a number does.
      state = at::native::update_result_type_state(
          constant ? constant->toTensor() : graph::metaTensor(graph::specOf(value)), state);
    } else {
      state = at::native::update_result_type_state(sampleNumber(value), state);
    }
  }
  if (c10::isFloatingType(state.wrappedResult)) state.wrappedResult = graph::Modes::assumed().defaultDtype;
  return at::native::result_type(state);
}

at::Scalar sampleNumber(const Value* value) {
  if (const auto constant = toIValue(value)) return constant->toScalar();
  switch (value->type()->kind()) {
    case c10::TypeKind::BoolType: return true;
    case c10::TypeKind::IntType: return std::numeric_limits<int32_t>::max();
    case c10::TypeKind::FloatType: return 0.5;
    case c10::TypeKind::ComplexType: return c10::complex<double>(0, 1);
    default: throw NotKnown("the type of a number is not known");
  }
}

void requireNumbersFit(const Operands& operands, at::ScalarType dtype) {
  const torch::jit::Node& node = operands.node();
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!isNumberOperand(node, i) || operands.isNone(i)) continue;
    const at::Scalar number = sampleNumber(node.input(i));
    if (c10::isComplexType(dtype)) continue;
    require(!number.isComplex(), "a number is complex");
    if (c10::isFloatingType(dtype)) {
      const double largest = dtype == at::kDouble     ? DBL_MAX
                             : dtype == at::kHalf     ? 65504
                             : dtype == at::kBFloat16 ? 0x1.fep127
                                                      : FLT_MAX;
      require(!std::isfinite(number.toDouble()) || std::abs(number.toDouble()) <= largest,
              "a number is too large");
    } else {
      require(!number.isFloatingPoint(), "a float meets an integer tensor");
      const int64_t value = number.toLong();
      const bool isSigned = c10::isSignedType(dtype);
      const int bits =
          dtype == at::kBool ? 1 : 8 * static_cast<int>(c10::elementSize(dtype)) - (isSigned ? 1 : 0);
      require((value >= 0 || isSigned) && (bits >= 63 || (value < 0 ? ~value : value) >> bits == 0),
              "a number is too large");
    }
  }
}

}  // namespace torchgraft::ops
