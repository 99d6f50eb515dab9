#include "csrc/diagnostics/report.h"

#include <pthread.h>
#include <unistd.h>

#include <iomanip>

#include "csrc/config/config.h"
#include "csrc/config/version.h"
#include "csrc/graph/bookkeeping.h"
#include "csrc/pattern/origin.h"

namespace torchgraft::diagnostics {
namespace {

constexpr size_t kMaxTexts = 1000;  ///< Of one kind. Later ones are counted together.
constexpr size_t kShownTexts = 10;
constexpr size_t kLongestText = 200;

using Tally = std::map<std::string, int64_t, std::less<>>;

struct Findings {
  std::mutex mutex;
  std::map<Finding, Tally> tallies;
  Stats inherited;  ///< From the parent of a forked process.
};

/// Null until the report starts. Never destroyed: threads may call models during exit.
std::atomic<Findings*> findings = nullptr;

void print(std::ostream& out, std::string_view title, const Tally& tally) {
  if (tally.empty()) return;
  std::vector<std::pair<std::string, int64_t>> rows(tally.begin(), tally.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  out << "  " << title << ":\n";
  for (size_t i = 0; i < std::min(rows.size(), kShownTexts); ++i)
    out << std::setw(10) << rows[i].second << "  " << rows[i].first << '\n';
  if (rows.size() > kShownTexts) out << "            and " << rows.size() - kShownTexts << " rarer ones\n";
}

Stats ownStats() {
  const Stats now = stats();
  const Stats& then = findings.load()->inherited;
  if (now.regions < then.regions) return now;  // They have been reset.
  return {now.regions - then.regions,
          now.compiledCalls - then.compiledCalls,
          now.fallbackCalls - then.fallbackCalls,
          now.plansCompiled - then.plansCompiled,
          now.cacheHits - then.cacheHits,
          now.compileSeconds - then.compileSeconds};
}

void printReport() {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  const Stats counts = ownStats();
  out << "torchgraft: report of process " << getpid() << " (" << config::versions() << ")\n"
      << "  " << counts.compiledCalls << " calls of regions ran compiled, and " << counts.fallbackCalls
      << " ran the original nodes.\n"
      << "  " << counts.regions << " regions, " << counts.plansCompiled << " plans compiled and "
      << counts.cacheHits << " from the cache, in " << std::fixed << std::setprecision(2)
      << counts.compileSeconds << " s.\n";
  const std::scoped_lock lock(findings.load()->mutex);
  std::map<Finding, Tally>& tallies = findings.load()->tallies;
  if (counts.regions + counts.compiledCalls == 0 && tallies.empty()) {
    out << (config::current() == nullptr
                ? "  The plugin is off. Set TORCHGRAFT=1, or call enable().\n"
                : "  No TorchScript function had its second call while the plugin was on, with graph "
                  "optimization. A model that was warm before needs apply().\n");
  }
  print(out, "Plans", tallies[Finding::Compiled]);
  print(out, "Operators that are not compiled", tallies[Finding::LeftOut]);
  print(out, "Calls that ran the original nodes", tallies[Finding::Fallback]);
  print(out, "Calls that the host kept from the plugin", tallies[Finding::Off]);
  static_cast<void>(std::fputs(out.str().c_str(), stderr));
}

}  // namespace

void startReport() {
  [[maybe_unused]] static const int kStatus = [] {
    findings = new Findings;
    // Another thread of the parent may have held the lock.
    pthread_atfork(nullptr, nullptr, [] { findings = new Findings{{}, {}, stats()}; });
    return std::atexit(printReport);
  }();
}

bool isReporting() {
  return findings != nullptr;
}

void report(Finding finding, std::string_view text) {
  if (!isReporting()) return;
  text = text.substr(0, std::min(text.find('\n'), kLongestText));
  const std::scoped_lock lock(findings.load()->mutex);
  Tally& tally = findings.load()->tallies[finding];
  ++tally[std::string(tally.size() < kMaxTexts || tally.contains(text) ? text : "others")];
}

void reportPlan(const torch::jit::Graph& region) {
  if (!isReporting()) return;
  const auto first = std::find_if(
      region.nodes().begin(), region.nodes().end(),
      [](const torch::jit::Node* node) { return !node->kind().is_prim() && !graph::isBookkeeping(*node); });
  const std::string line = first == region.nodes().end() ? "" : pattern::sourceLineOf(**first);
  report(Finding::Compiled, summaryOf(region) + (line.empty() ? "" : ", from " + line));
}

std::string summaryOf(const torch::jit::Graph& region) {
  constexpr size_t kMaxKinds = 4;
  std::vector<std::string> kinds;
  for (const torch::jit::Node* node : region.nodes()) {
    const std::string kind = node->kind().toUnqualString();
    if (!node->kind().is_prim() && !graph::isBookkeeping(*node) && std::ranges::count(kinds, kind) == 0)
      kinds.push_back(kind);
  }
  if (kinds.size() > kMaxKinds) {
    kinds.resize(kMaxKinds);
    kinds.emplace_back("...");
  }
  return kinds.empty() ? "a loop or a branch" : c10::Join(", ", kinds);
}

}  // namespace torchgraft::diagnostics
