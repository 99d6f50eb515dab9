// The nodes that the passes insert, and torch.ops.torchgraft for hosts without the Python package.
#include <torch/csrc/jit/runtime/custom_operator.h>
#include <torch/library.h>

#include "csrc/graph/node_kinds.h"
#include "csrc/runtime/guards.h"
#include "csrc/runtime/region.h"
#include "passes/profile/hide_gradients.h"

namespace torchgraft {
namespace {

using torch::jit::Node;
using torch::jit::Operation;
using torch::jit::Stack;

Operation makeRegion(const Node* node) {
  return [region = std::make_shared<runtime::Region>(*node)](Stack& stack) { region->run(stack); };
}

Operation makeGuard(const Node* node) {
  return [guard = std::make_shared<const runtime::Guard>(*node)](Stack& stack) {
    const bool holds = guard->holds(torch::jit::last(stack, guard->operandCount()));
    if (auto* recording = holds ? nullptr : diagnostics::Recording::current())
      recording->noteMiss("the inputs, the constants or the modes differ from those that were profiled");
    torch::jit::drop(stack, guard->operandCount());
    stack.emplace_back(holds);
  };
}

Operation makeWantsGradient(const Node* node) {
  return [count = node->inputs().size()](Stack& stack) {
    const bool isWanted = runtime::wantsGradient(torch::jit::last(stack, count));
    torch::jit::drop(stack, count);
    stack.emplace_back(isWanted);
  };
}

Operation makeFence(const Node* /*node*/) {
  return [](Stack&) {};
}

Operation makeOpaqueTrue(const Node* /*node*/) {
  return [](Stack& stack) { stack.emplace_back(true); };
}

Operation makeHideGradients(const Node* node) {
  passes::hideGradientsAfter(*node);
  return [](Stack&) {};
}

/// Through this node an optimized graph reports to a recording.
Operation makeTick(const Node* node) {
  return [index = node->i(c10::attr::index), interrupts = node->i(c10::attr::value) != 0](Stack&) {
    auto* recording = diagnostics::Recording::current();
    if (recording == nullptr) return;
    if (index == graph::kOuterStep) return recording->resume();
    if (interrupts) return recording->interrupt(index);
    recording->tick(index == graph::kNoStep ? std::nullopt : std::optional<size_t>(index));
  };
}

// As a pure function, a Region would lose its views and exceptions to the elimination of dead and common
// code.
const torch::jit::RegisterOperators kNodes({
    torch::jit::Operator(graph::regionKind(), makeRegion, c10::AliasAnalysisKind::CONSERVATIVE),
    torch::jit::Operator(graph::guardKind(), makeGuard, c10::AliasAnalysisKind::PURE_FUNCTION),
    torch::jit::Operator(graph::wantsGradientKind(), makeWantsGradient,
                         c10::AliasAnalysisKind::PURE_FUNCTION),
    torch::jit::Operator(graph::fenceKind(), makeFence, c10::AliasAnalysisKind::CONSERVATIVE),
    torch::jit::Operator(graph::opaqueTrueKind(), makeOpaqueTrue, c10::AliasAnalysisKind::CONSERVATIVE),
    torch::jit::Operator(graph::hideGradientsKind(), makeHideGradients, c10::AliasAnalysisKind::CONSERVATIVE),
    torch::jit::Operator(graph::tickKind(), makeTick, c10::AliasAnalysisKind::CONSERVATIVE),
});

void enableByName(const std::optional<std::string>& fuser, std::optional<bool> strict,
                  std::optional<bool> background, std::optional<std::string> cacheDir) {
  enable({.fuser = fuser ? std::optional(config::parseFuser(*fuser)) : std::nullopt,
          .strict = strict,
          .background = background,
          .cacheDir = std::move(cacheDir)});
}

c10::impl::GenericDict statsByName() {
  const Stats now = stats();
  c10::impl::GenericDict byName(c10::StringType::get(), c10::NumberType::get());
  byName.insert("regions", now.regions);
  byName.insert("compiled_calls", now.compiledCalls);
  byName.insert("fallback_calls", now.fallbackCalls);
  byName.insert("plans_compiled", now.plansCompiled);
  byName.insert("cache_hits", now.cacheHits);
  byName.insert("compile_seconds", now.compileSeconds);
  return byName;
}

void boxedStats(const c10::OperatorHandle& /*op*/, Stack* stack) {
  stack->emplace_back(statsByName());
}

c10::FunctionSchema withEffects(const char* schema) {
  return torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE);
}

}  // namespace

TORCH_LIBRARY(torchgraft, library) {
  library.def(
      withEffects(
          "enable(str? fuser=None, bool? strict=None, bool? background=None, str? cache_dir=None) -> ()"),
      enableByName);
  library.def(withEffects("disable() -> ()"), disable);
  library.def(withEffects("wait() -> ()"), wait);
  library.def(withEffects("is_enabled() -> bool"), isEnabled);
  library.def(withEffects("stats() -> Dict(str, Scalar)"),
              torch::CppFunction::makeFromBoxedFunction<boxedStats>());
  library.def(withEffects("reset_stats() -> ()"), resetStats);
}

}  // namespace torchgraft
