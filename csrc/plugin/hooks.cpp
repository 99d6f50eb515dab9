// Attaches the passes to the graph executor, and switches them.
#include <torch/csrc/jit/passes/pass_manager.h>
#include <torch/csrc/jit/runtime/profiling_record.h>

#include "csrc/config/version.h"
#include "csrc/cpu/llvm/headroom.h"
#include "csrc/diagnostics/instrument.h"
#include "csrc/diagnostics/pass_log.h"
#include "csrc/diagnostics/report.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/plugin/host_switches.h"
#include "csrc/runtime/guards.h"
#include "csrc/runtime/scratch.h"
#include "csrc/runtime/thread_pool.h"
#include "csrc/runtime/worker.h"
#include "passes/pipeline.h"
#include "passes/rules/registered_rules.h"
#include "passes/workarounds/fuser_flags.h"

namespace torchgraft {
namespace {

using torch::jit::Graph;

std::mutex switching;
/// PyTorch's flag for CPU fusion as it was, for as long as we override it.
std::optional<bool> savedCanFuseOnCpu;
/// Another thread may call disable() between the two hooks.
thread_local const config::Config* configBeforeFuser = nullptr;

const config::Config* configIfSwitchedOn() {
  return runtime::isSwitchedOn() ? config::current() : nullptr;
}

/// PyTorch asks whether to profile a node that it would skip. No other hook sees the graph that it will run
/// for the profile, which is a private copy.
bool whileInstrumenting(const torch::jit::Node* node) {
  if (const config::Config* config = config::current())
    passes::prepareForProfiling(*const_cast<torch::jit::Node*>(node), *config);
  return false;
}

void beforeFuser(std::shared_ptr<Graph>& graph) {
  const config::Config* config = configBeforeFuser = configIfSwitchedOn();
  if (config == nullptr) return;
  try {
    const runtime::NoTrapsWhileCompiling noTraps;
    cpu::requireHeadroom();
    passes::rewriteProfiledGraph(graph, *config);
    runtime::Worker::instance().compileHere([&] { passes::partitionGraph(graph, *config); });
  } catch (const std::exception& failure) {
    diagnostics::reportFailure(failure, *config);
  }
}

void afterFuser(std::shared_ptr<Graph>& graph) {
  const config::Config* config = configBeforeFuser != nullptr ? configBeforeFuser : configIfSwitchedOn();
  if (config == nullptr) return diagnostics::instrument(*graph);
  passes::finishGraph(*graph, *config);
  graph->param_node()->i_(graph::visitedKey(), 1);
}

void overrideCpuFusion(bool isOverridden) {
  if (isOverridden) {
    if (!savedCanFuseOnCpu) savedCanFuseOnCpu = torch::jit::canFuseOnCPU();
    torch::jit::overrideCanFuseOnCPU(true);
  } else if (savedCanFuseOnCpu) {
    torch::jit::overrideCanFuseOnCPU(*savedCanFuseOnCpu);
    savedCanFuseOnCpu.reset();
  }
}

/// The executor's lists have no lock, so the hooks go in while the library loads, and then stay. They do
/// nothing unless the plugin is on.
bool install() noexcept {
  torch::jit::registerPrePass(beforeFuser);
  torch::jit::registerPostPass(afterFuser);
  torch::jit::RegisterProfilingNode(whileInstrumenting);
  plugin::watchHostSwitches();
  runtime::Worker::watchMainThread();
  try {
    if (config::isReportRequested()) diagnostics::startReport();
    if (config::isRequestedByEnvironment()) enable();
  } catch (const std::exception& error) {
    TORCH_WARN("torchgraft stays off: ", error.what());
  }
  return true;
}

[[maybe_unused]] const bool kIsInstalled = install();

}  // namespace

void enable(const Options& options) {
  config::requireMatchingTorch();
  config::Config config = config::resolve(options);
  if (config::isReportRequested()) diagnostics::startReport();
  passes::loadRuleFiles(config.ruleFiles);
  runtime::Worker::watchMainThread();
  const bool asksNnc = config.fuser == Fuser::Nnc && cpu::isAvailable();
  const std::scoped_lock lock(switching);
  config::setCurrent(std::move(config));
  overrideCpuFusion(asksNnc);
}

void disable() {
  const std::scoped_lock lock(switching);
  overrideCpuFusion(false);
  config::setCurrent(std::nullopt);
  runtime::releaseScratch();
}

bool isEnabled() {
  return config::current() != nullptr;
}

void wait() {
  runtime::Worker::instance().wait();
}

std::optional<Options> currentOptions() {
  const config::Config* config = config::current();
  if (config == nullptr) return std::nullopt;
  return Options{config->fuser, config->isStrict, config->isInBackground, config->cacheFolder};
}

}  // namespace torchgraft
