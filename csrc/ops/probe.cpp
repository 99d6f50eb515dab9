#include "csrc/ops/probe.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/_empty_affine_quantized.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

#include <cstdlib>

#include "csrc/graph/known_value.h"
#include "csrc/graph/modes.h"
#include "csrc/graph/plain.h"
#include "csrc/graph/quantized.h"
#include "csrc/ops/registry.h"
#include "csrc/ops/shapes.h"

namespace torchgraft::ops {
namespace {

using torch::jit::Value;

/// calloc maps pages only as they are touched, so an embedding table costs nothing.
at::Tensor zerosOf(const TensorSpec& spec) {
  require(spec.device.is_cpu(), "the operator is compiled only for the CPU");
  if (c10::isQIntType(spec.dtype)) {
    const auto count =
        static_cast<int64_t>(metaTensor(spec).storage().nbytes() / c10::elementSize(spec.dtype));
    const at::Tensor all = at::_empty_affine_quantized({count}, spec.dtype);
    std::fill_n(static_cast<char*>(all.mutable_data_ptr()), all.nbytes(), 0);
    return all.as_strided(spec.sizes, spec.strides);
  }
  void* const memory = std::calloc(metaTensor(spec).storage().nbytes() + 1, 1);
  if (memory == nullptr) throw std::bad_alloc();
  // Even where no gradient is wanted, ATen picks other kernels for a parameter.
  return at::from_blob(
             memory, spec.sizes, spec.strides, [](void* block) { std::free(block); }, spec.dtype)
      .set_requires_grad(spec.requiresGrad);
}

c10::IValue sampleOf(const Value* value, bool& requiresGrad) {
  auto known = graph::knownValue(value);
  // A traced Python number promotes as a number does.
  if (graph::isTensor(value) && !(known && known->toTensor().unsafeGetTensorImpl()->is_wrapped_number())) {
    const TensorSpec spec = graph::specOf(value);
    requiresGrad |= spec.requiresGrad;
    return zerosOf(spec);
  }
  if (known) return std::move(*known);
  if (value->node()->kind() != c10::prim::ListConstruct) throw NotKnown("an operand is not constant");
  c10::impl::GenericList list(value->type()->containedType(0));
  for (const Value* element : value->node()->inputs()) list.push_back(sampleOf(element, requiresGrad));
  return list;
}

torch::jit::Stack samplesOf(const Operands& operands, bool& requiresGrad) {
  return c10::fmap(operands.node().inputs(),
                   [&](const Value* input) { return sampleOf(input, requiresGrad); });
}

/// Rules out the calls that would draw random numbers, or depend on more than types.
void requireRepeatable(const Operands& operands) {
  require(!namedFlag(operands, "training") && !namedFlag(operands, "train"), "the operator is training");
  require(namedConstant(operands, "dropout_p").toOptional<double>().value_or(0) == 0,
          "the operator has dropout");
  require(!namedFlag(operands, "pin_memory"), "the result is pinned");
  require(namedConstant(operands, "device").toOptional<at::Device>().value_or(at::kCPU).is_cpu(),
          "the result is not on the CPU");
}

bool holdsAliasOf(const c10::IValue& operand, const at::Tensor& result) {
  if (operand.isList())
    return std::ranges::any_of(operand.toListRef(),
                               [&](const c10::IValue& one) { return holdsAliasOf(one, result); });
  return operand.isTensor() && operand.toTensor().defined() && result.is_alias_of(operand.toTensor());
}

/// Under HiddenAtenCalls.
std::vector<TensorSpec> runForTypes(const torch::jit::Node& node, torch::jit::Stack stack) {
  const c10::AutoGradMode noGradients(false);
  const torch::jit::Stack operands = stack;
  try {
    node.getOperation()(stack);
  } catch (const c10::Error& error) {
    throw Unsupported(error.what_without_backtrace());
  } catch (const std::runtime_error& error) {  // As when a number overflows.
    throw Unsupported(error.what());
  }
  return c10::fmap(stack, [&](const c10::IValue& output) {
    const at::Tensor& result = output.toTensor();
    if (!result.defined()) return TensorSpec{.dtype = at::ScalarType::Undefined};
    const auto isShared = [&](const c10::IValue& operand) { return holdsAliasOf(operand, result); };
    require((graph::isPlain(result) || result.scalar_type() == at::kQUInt8) &&
                (outOfPlaceKind(node) || std::ranges::none_of(operands, isShared)),
            "the result is not a new dense tensor");
    graph::requireAssumedDefault(node, result.scalar_type());
    return graph::specOf(result);
  });
}

}  // namespace

std::vector<TensorSpec> runOnZeros(const Operands& operands) {
  requireRepeatable(operands);
  const graph::HiddenAtenCalls hidden;
  bool requiresGrad = false;
  std::vector<TensorSpec> specs = runForTypes(operands.node(), samplesOf(operands, requiresGrad));
  for (TensorSpec& spec : specs) spec.requiresGrad = requiresGrad && c10::isFloatingType(spec.dtype);

  return specs;
}

std::vector<TensorSpec> runUnderAutocast(const Operands& operands, at::ScalarType dtype) {
  namespace autocast = at::autocast;
  requireRepeatable(operands);
  const graph::HiddenAtenCalls hidden;
  const auto restore = c10::make_scope_exit(
      [earlier = autocast::get_autocast_dtype(at::kCPU), cached = autocast::is_autocast_cache_enabled()] {
        autocast::set_autocast_dtype(at::kCPU, earlier);
        autocast::set_autocast_cache_enabled(cached);
      });
  autocast::set_autocast_enabled(at::kCPU, true);  // A dispatch key, which `hidden` restores.
  autocast::set_autocast_dtype(at::kCPU, dtype);
  autocast::set_autocast_cache_enabled(false);
  bool requiresGrad = false;
  return runForTypes(operands.node(), samplesOf(operands, requiresGrad));
}

}  // namespace torchgraft::ops
