#include "csrc/tensor/primals.h"

#include <set>

#include "csrc/tensor/slicing.h"

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;

/// Bounds the work that is repeated for one value, and the recursion that finds it.
constexpr int kLongestChain = 96;

int64_t bytesOf(const Node& node) {
  return product(node.sizes).typical() * bytesOf(node.dtype);
}

bool isCheap(const Node& node, const std::vector<Node>& nodes) {
  return node.kind == Kind::Map || node.kind == Kind::Gather || node.kind == Kind::Assembly ||
         isShallowProduct(node, nodes);
}

}  // namespace

Primals::Primals(const Program& forward, Program& backward)
    : nodes_(forward.nodes()), backward_(backward), isSaved_(nodes_.size()), copies_(nodes_.size(), -1) {
  for (size_t i = 0; i < forward.arguments().size(); ++i)
    copies_[forward.arguments()[i]] = backward.arguments()[i];
  chooseSaved();
}

/// A cheap value is saved too, if computing it again would need more bytes saved than it has.
void Primals::chooseSaved() {
  for (const Node& node : nodes_) {
    if (node.isUpdate()) isSaved_[nodes_[node.operands[0]].base] = true;
  }
  std::vector<std::set<int>> needs(nodes_.size());
  std::vector<int> chain(nodes_.size());
  for (int id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = nodes_[id];
    if (node.kind == Kind::Argument || node.kind == Kind::Literal || node.hasEffect()) continue;
    for (const int source : node.kind == Kind::Strided ? std::vector{node.base} : node.operands) {
      needs[id].insert(needs[source].begin(), needs[source].end());
      chain[id] = std::max(chain[id], chain[source] + 1);
    }
    if (node.base != id) continue;
    int64_t bytes = 0;
    for (const int needed : needs[id]) bytes += bytesOf(nodes_[needed]);
    // Indices are computed again, with their checks.
    const bool isWorthSaving = isFloat(node.dtype) && 4 * bytes > 5 * bytesOf(node);
    if (!isSaved_[id] && isCheap(node, nodes_) && !isWorthSaving && chain[id] < kLongestChain) continue;
    isSaved_[id] = true;
    needs[id] = {id};
    chain[id] = 0;
  }
}

Tensor Primals::operator[](int id) {
  if (copies_[id] < 0) copies_[id] = import(id).id;
  return {&backward_, copies_[id]};
}

Tensor Primals::import(int id) {
  Node node = nodes_[id];
  if (isSaved_[id]) {
    saved_.push_back(id);
    return backward_.argument(node.dtype, node.sizes, node.address.strides);
  }
  if (node.kind == Kind::Map && node.op == Op::Require && isFloat(node.dtype) &&
      nodes_[node.operands[1]].base == node.operands[1] && nodes_[node.operands[1]].address == node.address)
    return (*this)[node.operands[1]];
  for (int& operand : node.operands) operand = (*this)[operand].id;
  node.base = node.base == id ? -1 : (*this)[node.base].id;
  return backward_.insert(std::move(node));
}

}  // namespace torchgraft::tensor
