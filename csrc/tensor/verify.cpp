#include "csrc/tensor/verify.h"

#include <algorithm>
#include <set>

#include "csrc/tensor/scalar_function.h"

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;
using Operands = std::vector<const Node*>;

void verifyMap(const Node& node, const Operands& operands, Checker check) {
  check((node.op == Op::Apply) == (node.function != nullptr),
        "a function goes with Op::Apply, and only with that");
  check(operands.size() == (node.function != nullptr ? node.function->operandCount() : operandCount(node.op)),
        "it has the wrong number of operands");
  const DType last = operands.back()->dtype;
  for (size_t i = 0; i < operands.size(); ++i) {
    check(operands[i]->sizes == node.sizes, "an operand has other sizes");
    check(operands[i]->dtype == (i == 0 && takesCondition(node.op) ? DType::Bool : last),
          "an operand has the wrong dtype");
  }
  check(!isNarrow(last) || node.op == Op::Cast || node.op == Op::Select, "it computes on a narrow type");
  if (node.op == Op::Bitcast)
    return check(bytesOf(node.dtype) == bytesOf(last), "a bitcast changes the width");
  check(node.op == Op::Cast || node.dtype == resultType(node.op, last), "it has the wrong dtype");
}

void verifyIndices(const Node& node, const Node& source, Checker check) {
  check(node.dtype == source.dtype, "it has another dtype than its source");
  check(node.indices.size() == source.sizes.size(), "it needs an index for each dimension of its source");
  for (const Affine& index : node.indices)
    check(index.strides.size() == node.sizes.size(), "an index has the wrong rank");
}

void verifyAssembly(const Node& node, const Operands& parts, Checker check) {
  check(node.origins.size() == parts.size(), "it needs an origin for each part");
  Size covered = 0;
  for (const Node* part : parts) {
    check(part->dtype == node.dtype && part->sizes.size() == node.sizes.size(),
          "a part has another dtype or rank");
    covered += product(part->sizes);
  }
  check(covered == product(node.sizes), "its parts do not add up to it");
}

void verifyReduce(const Node& node, const Operands& operands, Checker check) {
  check(operands.size() == 1 || operands.size() == 3, "it has the wrong number of operands");
  const auto isKeptOrReduced = [](const Size& size, const Size& old) { return size == old || size == 1; };
  check(
      node.dtype == operands[0]->dtype && std::ranges::equal(node.sizes, operands[0]->sizes, isKeptOrReduced),
      "it does not fit its operand");
}

void verifyProduct(const Node& node, const Operands& operands, Checker check) {
  check(operands.size() == 2, "it has the wrong number of operands");
  const Sizes& all = operands[0]->sizes;
  check(all == operands[1]->sizes && all.size() > node.sizes.size() &&
            std::equal(node.sizes.begin(), node.sizes.end(), all.begin()),
        "its factors must have its sizes, and then the depth");
  check(widened(operands[0]->dtype) == node.dtype && widened(operands[1]->dtype) == node.dtype,
        "its factors must have its type, or a narrow one");
  check(isFloat(node.dtype) || (isNarrow(operands[0]->dtype) && operands[1]->dtype == DType::Int8),
        "its integers must be narrow");
}

void verifyScatter(const Node& node, const Operands& operands, Checker check) {
  check(
      operands.size() == 3 && operands[2]->dtype == DType::Int64 && operands[2]->sizes == operands[1]->sizes,
      "it needs an int64 offset for each value");

  check(operands[0]->dtype == operands[1]->dtype && node.indices.size() == operands[0]->sizes.size(),
        "it does not fit its target");
}

void verifyLoop(const Node& node, const Operands& operands, Checker check) {
  const Program& body = node.body->program;
  verify(body);
  check(operands.size() == body.arguments().size(), "its body needs an argument for each operand");
  for (size_t i = 0; i < body.results().size(); ++i) {
    const Node& next = body.nodes()[body.results()[i]];
    check(operands[i]->kind == Kind::History && operands[i]->dtype == next.dtype &&
              product(operands[i]->sizes) == product(next.sizes) * (node.body->rounds + 1),
          "a state does not fit its history");
  }
}

void verifyKind(const Node& node, const Operands& operands, Checker check) {
  switch (node.kind) {
    case Kind::Argument:
    case Kind::Strided: return check(operands.empty(), "it takes no operands");
    case Kind::Literal:
      return check(node.sizes.empty() && (node.literal.isConstant() || node.dtype == DType::Int64),
                   "it must be a constant or an int64");
    case Kind::Map: return verifyMap(node, operands, check);
    case Kind::View:
      check(operands.size() == 1, "it has the wrong number of operands");
      return verifyIndices(node, *operands[0], check);
    case Kind::Assembly: return verifyAssembly(node, operands, check);
    case Kind::Gather:
      check(operands.size() == 2 && operands[1]->dtype == DType::Int64 && operands[1]->sizes == node.sizes,
            "it needs an int64 offset for each element");
      return verifyIndices(node, *operands[0], check);
    case Kind::Reduce: return verifyReduce(node, operands, check);
    case Kind::Scan:
      return check(operands.size() == 1 && operands[0]->sizes == node.sizes && node.dim < node.sizes.size(),
                   "it does not fit its operand");
    case Kind::Product: return verifyProduct(node, operands, check);
    case Kind::History: return check(operands.size() == 1, "it has the wrong number of operands");
    case Kind::Scatter: return verifyScatter(node, operands, check);
    case Kind::Write:
      return check(operands.size() == 2 && operands[0]->dtype == operands[1]->dtype &&
                       operands[0]->sizes == operands[1]->sizes,
                   "it does not fit its target");
    case Kind::Loop: return verifyLoop(node, operands, check);
    case Kind::Call:
      for (const Node* operand : operands)
        check(product(operand->sizes) != 0, "an operand is empty, and so has no memory");
      return;
    case Kind::CallResult:
      return check(operands.size() == 1 && operands[0]->kind == Kind::Call, "it belongs to no call");
  }
}

}  // namespace

void verify(const Program& program) {
  const std::vector<Node>& nodes = program.nodes();
  bool hasCommitted = false;
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const Checker check{"node %", id};
    Operands operands;
    for (const int operand : node.operands) {
      check(operand >= 0 && static_cast<size_t>(operand) < id, "an operand does not come before it");
      operands.push_back(&nodes[operand]);
    }
    check(node.address.strides.size() == node.sizes.size(), "it needs a stride for each dimension");
    check((static_cast<size_t>(node.base) < id) == (node.kind == Kind::View || node.kind == Kind::Strided),
          "only views lie in another node's memory");
    verifyKind(node, operands, check);
    const Kind target = node.isUpdate() ? nodes[operands[0]->base].kind : Kind::Map;
    check(target == Kind::Map || target == Kind::Argument, "it changes memory that is not its own");
    check(!hasCommitted || target == Kind::Argument, "it comes after a commit");
    hasCommitted = target == Kind::Argument;
  }
  for (std::set<int> seen; const int id : program.results())
    Checker{"node %", static_cast<size_t>(id)}(
        nodes[id].base == id && nodes[id].kind != Kind::Argument && seen.insert(id).second,
        "a result needs memory of its own");
}

}  // namespace torchgraft::tensor
