#include "passes/region/lower_backward.h"

#include "csrc/graph/spec.h"
#include "csrc/tensor/derivatives.h"

namespace torchgraft::passes {

ops::Lowered::Backward lowerBackward(const torch::jit::Graph& graph, const ops::GradientRequest& request,
                                     ops::GraphLowering& context) {
  ops::Lowered& lowered = context.lowered;
  std::vector<tensor::Seed> seeds;
  for (const size_t result : request.given) {
    graph::require(result < lowered.results.size(),
                   "this call has other results than the one that was differentiated");
    seeds.push_back({context.tensorOf(graph.outputs()[result]), lowered.results[result].spec.strides});
  }
  std::vector<size_t> positions;
  std::vector<tensor::Tensor> wanted;
  for (const size_t input : request.wanted) {
    const auto known = context.tensors.find(graph.inputs()[input]);
    if (known == context.tensors.end() || !isFloat(known->second.dtype())) continue;
    positions.push_back(input);
    wanted.push_back(known->second);
  }
  try {
    auto [program, hasGradient, savedBytes] = differentiate(lowered.program, seeds, wanted);
    ops::Lowered::Backward backward{std::move(program), {}, std::move(savedBytes)};
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!hasGradient[i]) continue;
      const TensorSpec input = graph::specOf(graph.inputs()[positions[i]]);
      backward.gradients[positions[i]] = {input.dtype, wanted[i].sizes(),
                                          denseStridesLike(wanted[i].sizes(), wanted[i].strides())};
    }
    return backward;
  } catch (const tensor::NoDerivative& reason) {
    throw Unsupported(reason.what());
  }
}

}  // namespace torchgraft::passes
