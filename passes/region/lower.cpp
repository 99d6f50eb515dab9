#include "passes/region/lower.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/quantized.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "passes/region/lower_backward.h"
#include "passes/region/lower_call.h"
#include "passes/region/lower_rounds.h"
#include "passes/region/rounds.h"

namespace torchgraft::passes {
namespace {

using ops::Lowered;
using tensor::Size;
using tensor::Sizes;
using tensor::Tensor;
using torch::jit::Value;

std::vector<Tensor> lowerOperator(const ops::Lowering& in) {
  const auto definition = ops::definitionOf(in.node());
  if (graph::touchesQuantized(in.node())) {
    graph::require(definition->quantizedLowering != nullptr, "it is not compiled for quantized tensors");
    std::vector<Tensor> outputs = definition->quantizedLowering(in);
    in.guardOtherOperands();
    return outputs;
  }
  if (definition->decomposition) {
    definition->decomposition(ops::Decomposition(in.node()));  // Throws its own reason, if it has one.
    throw Unsupported("the decomposition of " + definition->overload + " does not give its dtype or sizes");
  }
  if (!definition->lowering)
    throw Unsupported(ops::overloadName(in.node()) + " is neither decomposed nor lowered");
  std::vector<Tensor> outputs = definition->lowering(in);
  in.guardOtherOperands();
  if (definition->hasNoDerivative && in.isDifferentiated() && in.result().requiresGrad)
    throw Unsupported(definition->overload + " has no compiled derivative");
  return outputs;
}

void lowerBlock(const torch::jit::Block& block, ops::GraphLowering& graph);

void lowerNode(const torch::jit::Node& node, ops::GraphLowering& graph) {
  const ops::Lowering in(node, graph);
  const std::vector<Tensor> outputs = node.kind() == roundsKind() ? lowerRounds(node, graph, lowerBlock)
                                      : ops::isAtenCall(node)     ? lowerCall(in, graph.lowered)
                                                                  : lowerOperator(in);
  for (const Value* output : node.outputs()) {
    if (output->offset() >= outputs.size()) {
      graph::require(!output->hasUses(), "only the first result is compiled");
      continue;
    }
    const Tensor tensor = graph.tensors[output] = outputs.at(output->offset());
    const TensorSpec spec = graph::specOf(output);
    const auto sizes =
        c10::fmap(tensor.sizes(), [&](const Size& size) { return graph.tracker.exampleOf(in.extent(size)); });
    if (sizes != spec.sizes ||
        tensor.dtype() != ops::requireKernelType(spec.dtype == at::kQUInt8 ? at::kFloat : spec.dtype)) {
      throw std::logic_error(ops::overloadName(node) + " computes another type than its shape function gave");
    }
  }
}

void lowerBlock(const torch::jit::Block& block, ops::GraphLowering& graph) {
  for (const torch::jit::Node* node : block.nodes()) {
    if (const Sizes* placeholders = graph.tracker.placeholdersOf(*node)) {
      const Sizes sizes = graph.sizesOf(node->input());
      for (size_t dim = 0; dim < sizes.size(); ++dim) {
        if (!(*placeholders)[dim].isConstant()) graph.tracker.define((*placeholders)[dim], sizes[dim]);
      }
    } else if (countsRounds(*node)) {
      graph.tensors[node->output()] = lowerCounting(*node, graph);
    } else if (node->kind() != c10::prim::Constant && !graph::isContainerOperation(*node) &&
               !node->outputs().empty() && !graph.tensors.contains(node->output(0))) {
      lowerNode(*node, graph);
    }
  }
}

/// The outputs after the results are pairs: a view of an input, and its new contents.
void lowerCommits(at::ArrayRef<const Value*> outputs, ops::GraphLowering& graph) {
  tensor::Program& program = graph.lowered.program;
  std::vector<tensor::Program::Commit> commits;
  for (size_t i = 0; i < outputs.size(); i += 2) {
    const Tensor target = graph.tensorOf(outputs[i]);
    graph::require(target.isSupplied(), "a write goes to a place that only the call knows");
    commits.push_back({target, graph.tensorOf(outputs[i + 1])});
  }
  program.commit(commits);
}

/// Dense strides in the example's order. That of a size of 1 addresses nothing, but is still seen. ATen takes
/// it from the result's other dimensions, or from an operand. The plan serves only calls for which all the
/// formulas that fit the example agree.
Sizes stridesLike(const TensorSpec& example, const Sizes& sizes, const ops::GraphLowering& context) {
  Sizes strides = tensor::denseStridesLike(sizes, tensor::asSizes(example.strides));
  Sizes candidates = strides;
  candidates.push_back(product(sizes));
  const tensor::Program& program = context.lowered.program;
  for (const int argument : program.arguments())
    std::ranges::copy(program.nodes()[argument].address.strides, std::back_inserter(candidates));
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] != 1 && product(sizes) != 0) continue;
    const Sizes fitting = c10::filter(candidates, [&](const Size& size) {
      return context.tracker.exampleOf(size) == example.strides[dim];
    });
    if (fitting.empty()) context.tracker.guardAllValues();
    for (const Size& size : fitting) context.tracker.guardEqual(size, fitting.front());
    strides[dim] = fitting.empty() ? example.strides[dim] : fitting.front();
  }
  return strides;
}

Lowered lowerOnce(const torch::jit::Graph& graph, at::ArrayRef<TensorSpec> results,
                  ops::GraphLowering context, const ops::GradientRequest* request) {
  symbolic::SizeTracker& tracker = context.tracker;
  context.lowered.program = tensor::Program(/*isDifferentiated=*/request != nullptr);
  lowerBlock(*graph.block(), context);
  for (size_t i = 0; i < results.size(); ++i) {
    graph::require(!c10::isQIntType(results[i].dtype), "a quantized tensor leaves the region");
    graph::require(graph::metaTensor(results[i]).is_non_overlapping_and_dense(), "a result has gaps");
    const Tensor result = context.tensorOf(graph.outputs()[i]);
    // The strides of an empty tensor follow no rule.
    if (product(result.sizes()) == 0) {
      for (const Size& size : result.sizes()) tensor::requireEqual(size, tracker.exampleOf(size));
    }
    const Sizes strides = stridesLike(results[i], result.sizes(), context);
    const bool isFromCall = ops::isAtenCall(*graph.outputs()[i]->node()) &&
                            graph::specOf(graph.outputs()[i]).strides == results[i].strides &&
                            context.lowered.program.adoptResult(result);
    if (!isFromCall) context.lowered.program.addResult(result, strides);
    context.lowered.results.push_back({.spec = {results[i].dtype, result.sizes(), strides},
                                       .requiresGrad = results[i].requiresGrad,
                                       .isFromCall = isFromCall});
  }
  lowerCommits(graph.outputs().slice(results.size()), context);
  if (request != nullptr) context.lowered.backward = lowerBackward(graph, *request, context);
  return std::move(context.lowered);
}

}  // namespace

/// Lowers the graph again whenever it has found two sizes to be one, and once more with typical sizes.
Lowered lower(const torch::jit::Graph& graph, at::ArrayRef<TensorSpec> results,
              symbolic::SizeTracker& tracker, const cpu::MachineModel& machine,
              const std::set<size_t>& packedInputs, const ops::GradientRequest* request) {
  for (;;) {
    try {
      Lowered lowered = lowerOnce(graph, results, {tracker, machine, packedInputs}, request);
      if (!tracker.settle(machine.lowering.typicalSize)) return lowered;
    } catch (const tensor::SizesDiffer& sizes) {
      tracker.unify(sizes.a, sizes.b);
    }
  }
}

}  // namespace torchgraft::passes
