// The operators that change only a derivative.
#include "passes/ops/gradients.h"

#include <ATen/ops/full.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "passes/ops/families.h"

namespace torchgraft::ops {

Tensor withSlopes(Tensor y, std::initializer_list<std::pair<Tensor, Tensor>> slopes) {
  Program& program = *y.program;
  std::optional<Tensor> linear;
  for (const auto& [x, slope] : slopes) {
    // Where it is flat, the gradient is a positive zero.
    const Tensor term = slope.dtype() == DType::Bool ? select(slope, x, 0)
                                                     : select(ne(slope, 0), x, 0) * program.detached(slope);
    linear = linear ? *linear + term : term;
  }
  return program.differentiatedAs(y, linear.value());
}

std::vector<double> slopesAt(const Operands& operands, const std::vector<double>& point) {
  const c10::InferenceMode normalTensors(false);
  const c10::impl::ForceDispatchKeyGuard usualKeys(c10::default_included_set, c10::default_excluded_set);
  const at::DisableRecordFunctionGuard unseen;
  torch::jit::Stack stack(point.size());
  std::vector<at::Tensor> leaves;
  for (size_t i = 0; i < point.size(); ++i) {
    if (operands.isTensor(i)) {
      stack[i] = leaves.emplace_back(at::full({1}, point[i], at::kDouble).set_requires_grad(true));
    } else if (!operands.isNone(i)) {
      stack[i] = point[i];
    }
  }
  operands.node().getOperation()(stack);
  const auto slope = torch::autograd::grad({stack.front().toTensor()}, leaves);
  std::vector<double> slopes(point.size());
  for (size_t i = 0, next = 0; i < point.size(); ++i)
    slopes[i] = operands.isTensor(i) ? slope[next++].item<double>() : 0;
  return slopes;
}

void defineGradients(Definer& op) {
  const auto first = [](torch::jit::Stack& stack) { torch::jit::drop(stack, 2); };
  const torch::jit::RegisterOperators registration(
      {torch::jit::Operator(c10::str(kWithSlope, "(Tensor self, Tensor x, Tensor slope) -> Tensor"), first,
                            c10::AliasAnalysisKind::FROM_SCHEMA)});
  op(kWithSlope)
      .shape([](const Operands& operands) { return copyOf(operands.tensor(0)); })
      .lowersTo([](const Lowering& in) {
        return withSlopes(in[0], {{in[1], in.tensor(2).dtype == at::kBool ? in.operand(2) : in[2]}});
      });
}

}  // namespace torchgraft::ops
