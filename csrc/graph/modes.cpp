#include "csrc/graph/modes.h"

#include <ATen/autocast_mode.h>
#include <c10/core/DefaultDtype.h>
#include <pmmintrin.h>
#include <torch/csrc/jit/ir/constants.h>

namespace torchgraft::graph {
namespace {

thread_local std::optional<Modes> assumedHere;

bool takesDefaultDtype(const torch::jit::Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema == nullptr) return false;
  const auto dtype = schema->argumentIndexWithName("dtype");
  if (dtype && !node.input(*dtype)->mustBeNone()) return false;
  return std::ranges::all_of(node.inputs(), [](const torch::jit::Value* input) {
    if (input->type()->isSubtypeOf(*c10::ListType::ofTensors())) return false;
    const auto* type = input->type()->castRaw<c10::TensorType>();
    const auto constant = torch::jit::toIValue(input);
    return type == nullptr || !c10::isFloatingType(type->scalarType().value_or(at::kFloat)) ||
           (constant && constant->toTensor().unsafeGetTensorImpl()->is_wrapped_number());
  });
}

}  // namespace

Modes Modes::real() {
  return {c10::get_default_dtype_as_scalartype(),
          (_mm_getcsr() & (_MM_FLUSH_ZERO_MASK | _MM_DENORMALS_ZERO_MASK)) != 0,
          isAutocastOn() ? std::optional(at::autocast::get_autocast_dtype(at::kCPU)) : std::nullopt};
}

Modes Modes::assumed() {
  return assumedHere ? *assumedHere : real();
}

AssumedModes::AssumedModes(Modes modes) : outer_(std::exchange(assumedHere, modes)) {}

AssumedModes::~AssumedModes() {
  assumedHere = outer_;
}

void requireAssumedDefault(const torch::jit::Node& node, at::ScalarType result) {
  if (assumedHere && c10::isFloatingType(result) && result != assumedHere->defaultDtype &&
      takesDefaultDtype(node))
    throw ModesChanged();
}

}  // namespace torchgraft::graph
