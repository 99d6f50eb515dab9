#include "csrc/plugin/host_switches.h"

#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/logging.h>

#include "csrc/config/config.h"
#include "csrc/diagnostics/counters.h"
#include "csrc/diagnostics/report.h"

namespace torchgraft::plugin {
namespace {

namespace jit = torch::jit;

struct Switch {
  bool (*isOff)();
  void (*turnOn)();
  const char* cause;
  const char* call;         ///< With which a host turns it off.
  bool isReadOnce = false;  ///< As an executor is made, so those of apply() do not mind it.
  bool isOurs = false;      ///< It is a documented way to stop the plugin.
};

const std::array<Switch, 4> kSwitches{{
    {.isOff = [] { return !jit::getProfilingMode(); },
     .turnOn = [] { jit::getProfilingMode() = true; },
     .cause = "profiling mode is off",
     .call = "_jit_set_profiling_mode(False) or getProfilingMode() = false"},
    {.isOff = [] { return !jit::IsNewExecutorEnabled(); },
     .turnOn = [] { jit::getExecutorMode() = true; },
     .cause = "the profiling executor is off",
     .call =
         "_jit_set_profiling_executor(False), getExecutorMode() = false or TORCH_JIT_DISABLE_NEW_EXECUTOR",
     .isReadOnce = true},
    {.isOff = [] { return jit::getBailoutDepth() == 0; },
     .turnOn = setDefaultFusionStrategy,
     .cause = "the fusion strategy has depth 0",
     .call = "set_fusion_strategy() or setFusionStrategy()",
     .isReadOnce = true},
    {.isOff = [] { return !jit::tensorExprFuserEnabled(); },
     .turnOn = [] { jit::setTensorExprFuserEnabled(true); },
     .cause = "the tensor-expression fuser is off",
     .call = "_jit_set_texpr_fuser_enabled(False) or setTensorExprFuserEnabled(false)",
     .isOurs = true},
}};

/// PyTorch turns this off itself to evaluate default arguments and to load a file, under locks that its
/// optimizer needs. So it is never turned on, and only a long run of such calls is taken for the host's.
const Switch kOptimization{.isOff = [] { return !jit::getGraphExecutorOptimize(); },
                           .turnOn = nullptr,
                           .cause = "graph optimization is off",
                           .call = "optimized_execution(False) or setGraphExecutorOptimize(false)",
                           .isOurs = true};
constexpr int64_t kLongRun = 500;

std::atomic<bool> hasOwnExecutors = false;
/// Whether the loader tells us of each new executor. If not, an override would come too late for it.
std::atomic<bool> isIntercepted = false;

void turnAllOn() {
  for (const Switch& one : kSwitches) {
    if (one.isOff()) one.turnOn();
  }
}

/// Null if the call that this thread is about to make can be compiled.
const Switch* switchThatIsOff(const config::Config& config) {
  thread_local int64_t unoptimizedCalls = 0;
  unoptimizedCalls = kOptimization.isOff() ? unoptimizedCalls + 1 : 0;
  if (unoptimizedCalls > 0) return unoptimizedCalls >= kLongRun ? &kOptimization : nullptr;
  if (config.overridesHost && isIntercepted) turnAllOn();
  // One switch is behind a lock, so a call that follows a compiled one does not look.
  thread_local int64_t seen = 0;
  thread_local int64_t uncompiledCalls = 0;
  const int64_t compiledCalls = diagnostics::counters().compiledCalls;
  uncompiledCalls = std::exchange(seen, compiledCalls) == compiledCalls ? uncompiledCalls + 1 : 0;
  if (uncompiledCalls == 0) return nullptr;
  const bool mayBeWarmingUp = hasOwnExecutors && uncompiledCalls < kLongRun;
  const auto* off = std::ranges::find_if(
      kSwitches, [&](const Switch& one) { return !(one.isReadOnce && mayBeWarmingUp) && one.isOff(); });
  return off != kSwitches.end() ? off : nullptr;
}

void beforeCall(const config::Config& config) {
  const Switch* off = switchThatIsOff(config);
  if (off == nullptr) return;
  diagnostics::report(diagnostics::Finding::Off, off->cause);
  static std::atomic_flag hasWarned;
  if ((off->isOurs && !config.isFromEnvironment) || hasWarned.test() || hasWarned.test_and_set()) return;
  TORCH_WARN("torchgraft can compile little or nothing, because ", off->cause, ". Remove the host's ",
             off->call, off->isReadOnce ? ", or call torchgraft.apply(model)." : ".",
             off->turnOn == nullptr
                 ? ""
                 : " If the host cannot be changed, preload the library and set TORCHGRAFT_OVERRIDE_HOST=1.");
}

/// Every kind of executor counts its calls with the logger, which makes that the one hook that all of them
/// have.
class Watcher : public jit::logging::LoggerBase {
 public:
  void addStatValue(const std::string& name, int64_t value) override {
    next_->addStatValue(name, value);
    const config::Config* config = config::current();
    if (config != nullptr && name == jit::logging::runtime_counters::GRAPH_EXECUTOR_INVOCATIONS)
      beforeCall(*config);
  }

 private:
  LoggerBase* next_ = jit::logging::getLogger();
};

}  // namespace

void watchHostSwitches() {
  jit::logging::setLogger(new Watcher);
}

void noteOwnExecutors() {
  hasOwnExecutors = true;
}

void setDefaultFusionStrategy() {
  jit::FusionStrategy strategy{{jit::FusionBehavior::STATIC, 2}, {jit::FusionBehavior::DYNAMIC, 10}};
  jit::setFusionStrategy(strategy);
}

/// The loader calls this. An executor is made before its first call, which is too early for the logger.
// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
extern "C" TORCHGRAFT_API void torchgraft_before_executor() {
  isIntercepted = true;
  if (const config::Config* config = config::current(); config != nullptr && config->overridesHost)
    turnAllOn();
}

}  // namespace torchgraft::plugin
