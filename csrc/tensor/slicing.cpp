#include "csrc/tensor/slicing.h"

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;

constexpr int64_t kShallowProduct = 32;
/// Bounds the walk, which visits a node once for each way to it.
constexpr int kMaxOperations = 6;

/// Null if no shallow product lies behind the node.
std::optional<Tensor> computedAt(Program& program, int id, const Sizes& sizes, IndexMap indices,
                                 int operations) {
  const Node node = program.nodes()[id];
  if (node.kind == Kind::View)
    return computedAt(program, node.operands[0], sizes, substitute(node.indices, indices, sizes.size()),
                      operations);
  const bool hasOwnDerivative = program.notes() && program.notes()->surrogates.contains(id);
  if (hasOwnDerivative || hasRepeats(sizes, substitute(node.address, indices, sizes.size()).strides))
    return std::nullopt;

  if (isShallowProduct(node, program.nodes()) && isFloat(node.dtype) &&
      program.nodes()[node.operands[0]].sizes.size() == indices.size() + 1) {
    Sizes all = sizes;
    all.push_back(program.nodes()[node.operands[0]].sizes.back());
    for (Affine& index : indices) index.strides.emplace_back(0);
    indices.push_back(identityMap(all.size()).back());
    const Tensor left = program.view({&program, node.operands[0]}, all, indices);
    return program.contract(left, program.view({&program, node.operands[1]}, all, indices), 1);
  }
  if (node.kind != Kind::Map || node.op == Op::Require || operations == 0) return std::nullopt;
  std::vector<Tensor> operands;
  bool hasProduct = false;
  for (const int operand : node.operands) {
    const std::optional<Tensor> own = computedAt(program, operand, sizes, indices, operations - 1);
    hasProduct = hasProduct || own;
    operands.push_back(own ? *own : program.view({&program, operand}, sizes, indices));
  }
  return hasProduct ? std::optional(program.map(node.op, node.dtype, operands, node.function)) : std::nullopt;
}

}  // namespace

bool isShallowProduct(const Node& node, const std::vector<Node>& nodes) {
  if (node.kind != Kind::Product) return false;
  const Sizes& all = nodes[node.operands[0]].sizes;
  const Size depth = product({all.begin() + std::ssize(node.sizes), all.end()});
  return depth.isConstant() && depth <= kShallowProduct;
}

Tensor computedApart(Tensor slice) {
  return computedAt(*slice.program, slice.id, slice.sizes(), identityMap(slice.rank()), kMaxOperations)
      .value_or(slice);
}

}  // namespace torchgraft::tensor
