#include "passes/ops/integer_products.h"

#include <numeric>

#include "csrc/graph/spec.h"
#include "passes/ops/float_math.h"

namespace torchgraft::ops {
namespace {

/// Of whole numbers that fit.
Tensor narrowed(Tensor x, DType dtype) {
  return math::bitsOf(x + math::rounder(x.dtype())).cast(dtype);
}

/// Over all elements, with no dimensions left.
Tensor extremum(tensor::Reducer reducer, Tensor x) {
  Program& program = *x.program;
  std::vector<int64_t> dims(x.rank());
  std::iota(dims.begin(), dims.end(), 0);
  return program.reshape(program.reduce(reducer, x, dims), {});
}

}  // namespace

IntegerWeight IntegerWeight::of(const Lowering& in, const std::shared_ptr<const QuantizedWeight>& weight) {
  graph::require(!in.isDifferentiated(), "a quantized operator has no derivative");
  in.keep(weight);
  return {in.frozen(weight->floats.defined() ? weight->floats : weight->steps), in.frozen(weight->scales),
          in.frozen(weight->sums),
          weight->bias.defined() ? std::optional(in.frozen(weight->bias)) : std::nullopt};
}

Tensor sumOfSteps(const cpu::MachineModel& machine, Tensor steps, Tensor zeroPoint,
                  const IntegerWeight& weight, const Window& window, bool hasReducedRange) {
  Program& program = *steps.program;
  tensor::requireEqual(steps.sizes().back(), weight.steps.sizes().back());
  // Products of bytes take the left ones without a sign, and so with the zero point.
  // Without VNNI they add pairs in 16 bits, which only a reduced range cannot overflow.
  const bool isUnsigned = weight.steps.dtype() == DType::Int8 &&
                          (machine.hasByteProducts || (hasReducedRange && machine.isa != cpu::Isa::Portable));
  const auto stored = [&](Tensor x) {
    return isFloat(weight.steps.dtype()) ? x
           : isUnsigned                  ? narrowed(x + zeroPoint, DType::UInt8)
                                         : narrowed(x, DType::Int16);
  };
  const Tensor zero = stored(steps.constant(0));
  Tensor left = stored(steps);
  if (left.strides() != contiguousStrides(left.sizes()))
    left = program.copy(left, contiguousStrides(left.sizes()));

  // Both as (batch and positions..., outputs, lengths..., inputs).
  const int64_t outer = left.rank() - 1;
  left = windowsOf(left, zero, window, 1);
  std::vector<size_t> order(left.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + outer, order.begin() + outer + 1, order.end());
  left = program.permute(left, order);
  Sizes all = left.sizes();
  all.insert(all.begin() + outer, 1);
  left = program.reshape(left, all);
  all[outer] = weight.steps.sizes()[0];
  const Tensor right =
      program.broadcast(program.reshape(weight.steps, {all.begin() + outer, all.end()}), all);
  const Tensor sums = program.contract(program.broadcast(left, all), right, window.size() + 1);
  return (isUnsigned ? sums - zeroPoint.cast(DType::Int32) * weight.sums : sums).cast(DType::Float32);
}

Tensor dynamicLinear(const cpu::MachineModel& machine, Tensor x, const IntegerWeight& weight,
                     bool reducesRange) {
  constexpr float kSmallestScale = 6.1e-5F;
  const double count = reducesRange ? 127 : 255;
  const Tensor low = atMost(extremum(tensor::Reducer::Min, x), 0).cast(DType::Float64);
  const Tensor high = atLeast(extremum(tensor::Reducer::Max, x), 0).cast(DType::Float64);
  const Tensor exact = require(high - low < 1e37, high - low) / count;
  // A range that is too small is stretched about zero. One of next to nothing gives zeros at any scale.
  const Tensor scale = atLeast(exact, kSmallestScale).cast(DType::Float32);
  const Tensor zeroPoint = apply(Op::Round, select(exact > 0, -low / exact, 0)).cast(DType::Float32);
  const Tensor levels =
      atMost(atLeast(apply(Op::Round, mulAdd(x, 1 / scale, zeroPoint)), 0), reducesRange ? 128 : 255);
  const Tensor y = sumOfSteps(machine, levels - zeroPoint, zeroPoint, weight, {}, reducesRange);
  return weight.bias ? mulAdd(y, scale * weight.scales, *weight.bias) : y * (scale * weight.scales);
}

}  // namespace torchgraft::ops
