// The nodes that passes leave in a graph. csrc/plugin registers what they do.
#pragma once

#include <ATen/core/symbol.h>

namespace torchgraft::graph {

/// Does what its Subgraph does, as machine code where it can.
inline c10::Symbol regionKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::Region");
  return kKind;
}

/// When a Region gives way to smaller ones.
enum class MaySplit : uint8_t {
  Never,
  WhenPinned,   ///< If it needs too many plans.
  WhenRefused,  ///< Also if a call is refused.
};

/// A Region with this attribute, a MaySplit, has kept the types in its Subgraph, so that it can be
/// partitioned again.
inline c10::Symbol maySplitKey() {
  static const auto kKey = c10::Symbol::attr("may_split");
  return kKey;
}

/// The positions of a Region's inputs that are parameters of a module, though they are not read from it here.
inline c10::Symbol parametersKey() {
  static const auto kKey = c10::Symbol::attr("parameters");
  return kKey;
}

/// The parameter node of a graph that has been through the passes has this attribute.
inline c10::Symbol visitedKey() {
  static const auto kKey = c10::Symbol::attr("visited");
  return kKey;
}

/// True if the plugin is on, its operands are plain tensors of exactly its `types`, and no one has written to
/// the constants in its `value`.
inline c10::Symbol guardKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::Guard");
  return kKind;
}

/// True if a gradient is wanted of a CPU tensor among its operands, or in their lists and tuples.
inline c10::Symbol wantsGradientKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::WantsGradient");
  return kKind;
}

/// Does nothing, but stays where it is.
inline c10::Symbol fenceKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::Fence");
  return kKind;
}

/// Gives True, but is no constant. PyTorch does not unroll a loop that starts on it.
inline c10::Symbol opaqueTrueKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::OpaqueTrue");
  return kKind;
}

/// Does nothing when it runs. See passes/profile/hide_gradients.h.
inline c10::Symbol hideGradientsKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::HideGradients");
  return kKind;
}

/// Tells the thread's Recording that the step of its `index` starts, inside the running one if its `value`
/// is 1. Or it gives one of the indices below.
inline c10::Symbol tickKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::Tick");
  return kKind;
}
inline constexpr int64_t kNoStep = -1;     ///< The running step has ended.
inline constexpr int64_t kOuterStep = -2;  ///< The step that this one interrupted goes on.

}  // namespace torchgraft::graph
