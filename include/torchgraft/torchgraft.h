// Switches the plugin on and off. This header needs nothing from libtorch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#define TORCHGRAFT_API __attribute__((visibility("default")))

namespace torch::jit {
struct Function;
struct Module;
}  // namespace torch::jit

namespace torchgraft {

enum class Fuser : uint8_t {
  Auto,    ///< Region for CPU tensors, Nnc for CUDA tensors.
  Region,  ///< torchgraft's own partitioner. CPU only.
  Nnc,     ///< PyTorch's fuser, after decomposition. Its CPU groups are compiled by torchgraft.
};

/// An option that is not set comes from its environment variable, or else has its default.
struct Options {
  /// TORCHGRAFT_FUSER; Auto.
  std::optional<Fuser> fuser = {};
  /// TORCHGRAFT_STRICT; false. Throw where a failed compilation would warn.
  std::optional<bool> strict = {};
  /// TORCHGRAFT_BACKGROUND; false. Calls run their original nodes while another thread compiles.
  std::optional<bool> background = {};
  /// TORCHGRAFT_CACHE_DIR; empty, for none. A folder that keeps machine code for later processes.
  std::optional<std::string> cacheDir = {};
};

/// Compiles every TorchScript function that has not yet been called twice, and resumes those that were
/// compiled before a disable(). Throws std::invalid_argument, and changes nothing, on a bad variable.
TORCHGRAFT_API void enable(const Options& options = {});

/// Takes over a model that may be warm already, with all its methods and submodules, and enables the plugin
/// if it is off. The next call profiles, and the one after compiles. What the plugin has already stays as it
/// is.
TORCHGRAFT_API void apply(const torch::jit::Module& model);
TORCHGRAFT_API void apply(torch::jit::Function& function);

/// Sends compiled functions back to their original nodes, and restores PyTorch's flags.
TORCHGRAFT_API void disable();

TORCHGRAFT_API bool isEnabled();

/// Returns when background compilation is idle. In strict mode, throws its first failure since the last call.
TORCHGRAFT_API void wait();

/// The options in force, all set, or null if the plugin is off. Passing them to enable() brings them back.
TORCHGRAFT_API std::optional<Options> currentOptions();

/// Counts for the whole process, since it started or since resetStats().
struct Stats {
  int64_t regions = 0;        ///< Subgraphs that were handed to the compiler.
  int64_t compiledCalls = 0;  ///< Runs of a region as machine code.
  int64_t fallbackCalls = 0;  ///< Runs of a region as its original nodes.
  int64_t plansCompiled = 0;
  int64_t cacheHits = 0;  ///< Plans whose code came from disk. They do not count as compiled.
  double compileSeconds = 0;
};

TORCHGRAFT_API Stats stats();
TORCHGRAFT_API void resetStats();

}  // namespace torchgraft
