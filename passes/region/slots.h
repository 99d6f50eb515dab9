#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// A write to an attribute, or to an entry of a dict, that a plan makes once it has succeeded.
struct SlotWrite {
  c10::Symbol kind;
  std::string key;
};

/// Follows the attributes and the entries of dicts through a straight line of nodes.
class Slots {
 public:
  /// Notes a write, which stays. Replaces a read or a test by its result, and returns false. Throws
  /// Unsupported.
  bool visit(torch::jit::Node* node);

  /// Erases the writes. For each that anyone can see, the graph then also returns the container and the
  /// value.
  std::vector<SlotWrite> takeWrites(torch::jit::Graph& graph);

 private:
  /// Null if it is not known, or missing.
  torch::jit::Value* contentsOf(const torch::jit::Node& read) const;

  std::vector<torch::jit::Node*> writes_;
};

/// Turns the outputs that takeWrites() has added back into nodes.
void replaySlotWrites(torch::jit::Graph& graph, const std::vector<SlotWrite>& writes);

}  // namespace torchgraft::passes
