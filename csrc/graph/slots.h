// The attributes of an object, and the entries of a dict that a constant string names.
#pragma once

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

/// The key of the slot that the node uses, in the container that is its first operand.
inline std::optional<std::string> keyOf(const torch::jit::Node& node) {
  if (node.kind() == c10::prim::GetAttr || node.kind() == c10::prim::SetAttr) return node.s(c10::attr::name);
  if (node.inputs().size() < 2 || node.input(0)->type()->kind() != c10::TypeKind::DictType)
    return std::nullopt;
  const auto key = torch::jit::toIValue(node.input(1));
  return key && key->isString() ? std::optional(key->toStringRef()) : std::nullopt;
}

/// What it stores is its last operand.
inline bool writesSlot(const torch::jit::Node& node) {
  return (node.kind() == c10::prim::SetAttr || node.kind() == c10::aten::_set_item) && keyOf(node);
}

/// Of one that holds a tensor, or may.
inline bool readsSlot(const torch::jit::Node& node) {
  return (node.kind() == c10::prim::GetAttr || node.kind() == c10::aten::__getitem__) && keyOf(node) &&
         node.output()->type()->isSubtypeOf(*c10::OptionalType::ofTensor());
}

/// On a read in a region: the position of the input that holds what was in the slot before the region.
inline c10::Symbol earlierKey() {
  static const auto kKey = c10::Symbol::attr("earlier");
  return kKey;
}

/// `key in dict`
inline bool testsSlot(const torch::jit::Node& node) {
  return node.kind() == c10::aten::__contains__ && keyOf(node);
}

/// With constant strings for keys.
inline bool buildsDict(const torch::jit::Node& node) {
  if (node.kind() != c10::prim::DictConstruct) return false;
  for (size_t i = 0; i < node.inputs().size(); i += 2) {
    if (!torch::jit::toIValue(node.input(i)).value_or(c10::IValue()).isString()) return false;
  }
  return true;
}

}  // namespace torchgraft::graph
