// Takes over models that PyTorch has optimized already, by giving their functions new executors.
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>

#include "csrc/config/config.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/plugin/host_switches.h"

namespace torchgraft {
namespace {

namespace jit = torch::jit;

/// Another thread may still be inside the executor that was replaced, so the function keeps it.
struct Retired : torch::CustomClassHolder {
  explicit Retired(jit::GraphExecutor executor) : executor(std::move(executor)) {}
  jit::GraphExecutor executor;
};

/// Whether the executor has met our passes, or is one of ours that is yet to.
bool isTakenOver(jit::GraphExecutor& executor, bool wasReplaced) {
  if (!executor.isOptimized()) return wasReplaced;
  return std::ranges::any_of(executor.getDebugState().execution_plans, [](const auto& plan) {
    return plan.second.graph->param_node()->hasAttribute(graph::visitedKey());
  });
}

/// An executor reads the fusion strategy as it is made.
jit::GraphExecutor profilingExecutor(const std::shared_ptr<jit::Graph>& graph, const std::string& name) {
  jit::FusionStrategy hosts = jit::getFusionStrategy();
  const auto restore = c10::make_scope_exit([&] { jit::setFusionStrategy(hosts); });
  if (jit::getBailoutDepth() == 0) plugin::setDefaultFusionStrategy();
  return {graph, name, jit::ExecutorExecutionMode::PROFILING};
}

}  // namespace

void apply(jit::Function& function) {
  if (!isEnabled()) enable();
  jit::GraphFunction* script = jit::tryToGraphFunction(function);
  if (script == nullptr) return;
  static const auto kRetired = c10::Symbol::attr("retired_executor");
  static std::mutex applying;
  const std::scoped_lock lock(applying);
  jit::GraphExecutor& executor = script->get_executor();
  const std::shared_ptr<jit::Graph> graph = script->optimized_graph();
  jit::Node& holder = *graph->param_node();  // Copies of the graph do not get its attributes.
  if (isTakenOver(executor, holder.hasAttribute(kRetired))) return;
  holder.ival_(kRetired, c10::IValue::make_capsule(c10::make_intrusive<Retired>(executor)));
  executor = profilingExecutor(graph, function.name());
  plugin::noteOwnExecutors();
}

void apply(const jit::Module& model) {
  if (!isEnabled()) enable();
  for (const jit::Module& module : model.modules()) {
    for (jit::Function* method : module.type()->methods()) apply(*method);
  }
}

}  // namespace torchgraft
