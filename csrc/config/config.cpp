#include "csrc/config/config.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <glob.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <list>
#include <sstream>
#include <stdexcept>
#include <string>

#include "csrc/config/version.h"
#include "csrc/pattern/captures.h"

namespace torchgraft::config {
namespace {

using cpu::Isa;

template <class T, size_t kCount>
using Spellings = std::array<std::pair<std::string_view, T>, kCount>;

constexpr Spellings<bool, 6> kSwitches{
    {{"1", true}, {"0", false}, {"true", true}, {"false", false}, {"on", true}, {"off", false}}};
constexpr Spellings<Fuser, 3> kFusers{
    {{"auto", Fuser::Auto}, {"region", Fuser::Region}, {"nnc", Fuser::Nnc}}};
constexpr Spellings<Isa, 3> kIsas{
    {{"avx512", Isa::Avx512}, {"avx2", Isa::Avx2}, {"portable", Isa::Portable}}};
constexpr Spellings<const char*, 6> kDumps{{{"graphs", "graphs"},
                                            {"program", "program"},
                                            {"schedule", "schedule"},
                                            {"loops", "loops"},
                                            {"assembly", "assembly"},
                                            {"all", "all"}}};

template <class T, size_t kCount>
T choose(std::string_view option, std::string_view text, const Spellings<T, kCount>& choices) {
  const auto isSameLetter = [](unsigned char a, unsigned char b) {
    return std::tolower(static_cast<char>(a), std::locale::classic()) == b;
  };
  std::string names;
  for (const auto& [name, value] : choices) {
    if (std::ranges::equal(text, name, isSameLetter)) return value;
    names.append(names.empty() ? "" : ", ").append(name);
  }
  throw std::invalid_argument(std::string(option) + " is '" + std::string(text) +
                              "', but must be one of: " + names);
}

/// Empty if it is not set.
std::string_view textOf(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? "" : text;
}

uint64_t cacheBytesFromEnvironment() {
  const std::string_view text = textOf("TORCHGRAFT_CACHE_MB");
  uint32_t megabytes = 256;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (error != std::errc() || end != text.end() || megabytes == 0)) {
    throw std::invalid_argument(
        c10::str("TORCHGRAFT_CACHE_MB is '", text, "', but must be a whole number of megabytes, 1 or more"));
  }
  return uint64_t{megabytes} << 20;
}

template <class T, size_t kCount>
T fromEnvironment(const char* variable, const Spellings<T, kCount>& choices, T otherwise) {
  const std::string_view text = textOf(variable);
  return text.empty() ? otherwise : choose(variable, text, choices);
}

std::set<c10::Symbol> excludedOperators() {
  std::string text(textOf("TORCHGRAFT_EXCLUDE"));
  std::ranges::replace(text, ',', ' ');
  std::istringstream names(text);
  std::set<c10::Symbol> kinds;
  for (std::string name; names >> name;) {
    const std::string plain = name.starts_with("aten::") ? name.substr(6) : name;
    const bool isAten = plain.find("::") == std::string::npos;
    const auto kind =
        isAten ? c10::Symbol::aten(pattern::canonicalName(plain)) : c10::Symbol::fromQualString(name);
    // The library that defines another operator may not be loaded yet.
    if (isAten && torch::jit::getAllOperatorsFor(kind).empty()) {
      throw std::invalid_argument("TORCHGRAFT_EXCLUDE names '" + name +
                                  "', but there is no such operator. Give names as in: gelu,aten::softmax");
    }
    kinds.insert(kind);
  }
  return kinds;
}

std::vector<std::string> ruleFiles() {
  std::istringstream text(std::string(textOf("TORCHGRAFT_RULES")));
  std::vector<std::string> paths;
  for (std::string path; std::getline(text, path, ':');) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

/// Each enable() opens the folder anew, so this remembers the last warning. Python would raise on one that is
/// not UTF-8, as a path need not be.
void warnOfCache(const std::string& message) {
  static std::atomic<size_t> last = 0;
  const size_t hash = std::hash<std::string>()(message);
  if (last.exchange(hash) == hash) return;
  std::ostringstream quoted;
  c10::printQuotedString(quoted, message);
  TORCH_WARN(quoted.view().substr(1, quoted.view().size() - 2));
}

/// No shell has expanded a path from a Dockerfile, a unit file or an argument. Null if there is no such user.
std::optional<std::string> withHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string head = path.substr(0, path.find('/'));
  glob_t found{};
  const auto release = c10::make_scope_exit([&] { globfree(&found); });
  if (glob(head.c_str(), GLOB_TILDE_CHECK, nullptr, &found) != 0) return std::nullopt;
  return found.gl_pathv[0] + path.substr(head.size());
}

std::shared_ptr<cpu::DiskCache> openCache(const std::string& path, uint64_t maxBytes) {
  if (path.empty()) return nullptr;
  const std::optional<std::string> folder = withHome(path);
  if (!folder)
    warnOfCache("torchgraft cannot find the home folder of " + path + ". It compiles without a cache.");
  const auto cache =
      folder ? std::make_shared<cpu::DiskCache>(*folder, maxBytes, versions(), warnOfCache) : nullptr;
  return cache && cache->isUsable() ? cache : nullptr;
}

std::atomic<const Config*> inForce = nullptr;

}  // namespace

Config resolve(const Options& options) {
  Config config{
      {.isStrict = options.strict ? *options.strict : fromEnvironment("TORCHGRAFT_STRICT", kSwitches, false),
       .isInBackground = options.background ? *options.background
                                            : fromEnvironment("TORCHGRAFT_BACKGROUND", kSwitches, false),
       .overridesHost = fromEnvironment("TORCHGRAFT_OVERRIDE_HOST", kSwitches, false),
       .isFromEnvironment = !textOf("TORCHGRAFT").empty(),
       .fuser = options.fuser ? *options.fuser : fromEnvironment("TORCHGRAFT_FUSER", kFusers, Fuser::Auto),
       .isa = fromEnvironment("TORCHGRAFT_ISA", kIsas, cpu::hostIsa()),
       .dump = fromEnvironment<const char*>("TORCHGRAFT_DUMP", kDumps, ""),
       .excluded = excludedOperators(),
       .ruleFiles = ruleFiles(),
       .cacheBytes = cacheBytesFromEnvironment()}};
  if (config.isa > cpu::hostIsa())
    throw std::invalid_argument("TORCHGRAFT_ISA names an instruction set that this CPU does not have");
  config.machine = cpu::MachineModel::of(config.isa);
  config.diskCache =
      openCache(options.cacheDir.value_or(std::string(textOf("TORCHGRAFT_CACHE_DIR"))), config.cacheBytes);
  if (config.diskCache) config.cacheFolder = config.diskCache->folder();
  return config;
}

const Config* current() {
  return inForce;
}

void setCurrent(std::optional<Config> config) {
  static auto& distinct = *new std::list<Config>;  // Threads may compile during exit.
  if (!config) return inForce.store(nullptr);
  const auto known = std::ranges::find_if(
      distinct, [&](const Choices& other) { return other == static_cast<const Choices&>(*config); });
  inForce = known != distinct.end() ? &*known : &distinct.emplace_back(std::move(*config));
}

Fuser parseFuser(std::string_view name) {
  return choose("fuser", name, kFusers);
}

std::string_view nameOf(Isa isa) {
  return std::ranges::find(kIsas, isa, [](const auto& choice) { return choice.second; })->first;
}

bool isRequestedByEnvironment() {
  return fromEnvironment("TORCHGRAFT", kSwitches, false);
}

bool isReportRequested() {
  return fromEnvironment("TORCHGRAFT_REPORT", kSwitches, false);
}

}  // namespace torchgraft::config
