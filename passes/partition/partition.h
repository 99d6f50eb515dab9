#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include "csrc/config/config.h"

namespace torchgraft::passes {

/// Wraps runs of nodes that the CPU back end can compile in Region nodes. The graph's types only guide the
/// choice: a Region checks its own inputs.
class Partitioner {
 public:
  /// Throws Unsupported for a small, typed graph that cannot be compiled.
  using Trial = std::function<void(const std::shared_ptr<torch::jit::Graph>&)>;

  Partitioner(const config::Config& config, Trial trial) : config_(config), trial_(std::move(trial)) {}

  /// An operator that is not compiled joins the region around it as a call to ATen, if it can.
  void formRegions(torch::jit::Graph& graph) const;
  /// Of these nodes alone.
  void formRegionsOf(torch::jit::Graph& graph,
                     const std::unordered_set<const torch::jit::Node*>& nodes) const;
  /// For the nodes of a region: smaller regions between its calls to ATen.
  void formRegionsBetweenCalls(torch::jit::Graph& graph) const;
  /// Likewise, and between the operators that have no compiled derivative.
  void formDifferentiableRegions(torch::jit::Graph& graph) const;
  /// For the nodes of a region: smaller regions, none of which uses a tensor of its own that others can
  /// observe.
  void formRegionsBetweenObserved(torch::jit::Graph& graph) const;
  /// As formRegionsBetweenCalls, and also between the nodes that may need a plan for each value of something.
  void formGeneralRegions(torch::jit::Graph& graph) const;

 private:
  bool isCompilable(torch::jit::Node& node) const;
  bool holdsExcluded(const torch::jit::Node& node) const;

  const config::Config& config_;
  Trial trial_;
};

/// Whether TORCHGRAFT_EXCLUDE names the node's operator. An in-place form counts as its operator.
bool isExcluded(const torch::jit::Node& node, const config::Config& config);

}  // namespace torchgraft::passes
