// A region is one node for autograd, which therefore cannot give the gradient of a tensor inside it. So a
// tensor that someone else can get hold of, to hook it or to differentiate by it, has to lie on the edge of
// the regions that use it.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Marks the nodes that make such tensors, if other nodes use those too.
void markObserved(torch::jit::Graph& graph);
void unmarkObserved(torch::jit::Node& node);

/// Follows the nodes of a run or a region in order.
class ObservedValues {
 public:
  /// Whether the node, or one inside it, computes on such a tensor, which one of the nodes so far has made.
  bool isUsedBy(const torch::jit::Node& node) const;
  /// After the nodes in its blocks.
  void add(const torch::jit::Node& node);

 private:
  bool holdsOne(at::ArrayRef<const torch::jit::Value*> values) const;

  std::unordered_set<const torch::jit::Value*> observed_;
  std::unordered_set<std::string> writtenKeys_;
};

bool usesObservedValue(at::ArrayRef<const torch::jit::Node*> run);
bool usesObservedValue(const torch::jit::Graph& region);

}  // namespace torchgraft::passes
