// Which values stay the same from call to call, and which nodes can move above a run.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::passes {

/// Which numbers a plan may assume the values of.
enum class Assume : uint8_t {
  Stable,        ///< Those that follow from sizes, constants and attributes.
  InputsToo,     ///< Also the graph's inputs, which the partition around it has judged.
  OnlyIntegers,  ///< As Stable, but no floats.
};

class StableValues {
 public:
  StableValues(torch::jit::Graph& graph, Assume assume, bool takesPositions);

  /// Whether a number or a 0-dim tensor is of a type whose value may be assumed.
  bool mayAssume(const torch::jit::Value* value) const;

  /// Whether a value is unlikely to change unless shapes do, so that a plan can afford to assume it. A loop
  /// counter, a numeric argument or an attribute that the graph sets would need a plan for each value.
  bool isStable(const torch::jit::Value* value);

  /// Whether a value is stable, or an integer that follows from arguments and attributes, such as the
  /// position in a cache. As a bound of a slice, a plan takes that for a symbol.
  bool isPosition(const torch::jit::Value* value);

  /// Cannot throw, and gives the same result wherever in a run it stands.
  bool isHoistable(const torch::jit::Node& node) const;

  /// Moves the reads of attributes and modes out of the blocks of `node`, to just before it.
  void hoistOutOfBlocks(torch::jit::Node& node) const;

 private:
  bool readsFixedAttribute(const torch::jit::Node& node) const;

  Assume assume_;
  bool takesPositions_;
  std::unordered_set<std::string> setAttributes_;
  std::unordered_map<const torch::jit::Value*, bool> known_;
};

/// Whether the node could change an attribute or a mode. Reads of those can be hoisted over any other node.
bool maySetState(const torch::jit::Node* node);

/// Takes the node's constant operands along.
void moveAbove(torch::jit::Node& node, torch::jit::Node& place);

}  // namespace torchgraft::passes
