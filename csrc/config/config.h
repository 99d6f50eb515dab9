// Every option and variable. enable() reads them once, and whatever is compiled keeps that snapshot.
#pragma once

#include <ATen/core/symbol.h>
#include <torchgraft/torchgraft.h>

#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "csrc/cpu/llvm/disk_cache.h"
#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::config {

/// The values that users give.
struct Choices {
  bool isStrict = false;  ///< Failures raise, and each IR is verified after each pass.
  bool isInBackground = false;
  bool overridesHost = false;      ///< The switches of TorchScript's optimizer are turned on again.
  bool isFromEnvironment = false;  ///< TORCHGRAFT is on, so the host may know nothing of the plugin.
  Fuser fuser = Fuser::Auto;
  cpu::Isa isa = cpu::Isa::Portable;
  std::string dump = {};  ///< The listing that goes to standard error, "all", or empty.
  std::set<c10::Symbol> excluded = {};
  std::vector<std::string> ruleFiles = {};
  std::string cacheFolder = {};  ///< Absolute. Empty if there is none that can be used.
  uint64_t cacheBytes = 0;

  bool operator==(const Choices&) const = default;
};

struct Config : Choices {
  cpu::MachineModel machine = {};
  std::shared_ptr<cpu::DiskCache> diskCache = {};
};

/// From `options` and the environment. Makes the cache folder. Throws std::invalid_argument.
Config resolve(const Options& options);

/// Null while the plugin is off. It takes no lock, and what it points to lives for ever.
const Config* current();
/// For one thread at a time.
void setCurrent(std::optional<Config> config);

Fuser parseFuser(std::string_view name);
std::string_view nameOf(cpu::Isa isa);

/// Whether TORCHGRAFT asks for the plugin, and TORCHGRAFT_REPORT for a report. These throw
/// std::invalid_argument.
bool isRequestedByEnvironment();
bool isReportRequested();

}  // namespace torchgraft::config
