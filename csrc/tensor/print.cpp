#include "csrc/tensor/print.h"

#include <algorithm>
#include <sstream>

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;

std::vector<bool> findNeeded(const Program& program) {
  const std::vector<Node>& nodes = program.nodes();
  std::vector<bool> isNeeded(nodes.size());
  for (const int id : program.results()) isNeeded[id] = true;
  for (size_t id = nodes.size(); id-- > 0;) {
    const Node& node = nodes[id];
    if (!isNeeded[id] && !node.hasEffect() && node.op != Op::Require) continue;
    isNeeded[id] = true;
    if (node.kind == Kind::Strided) isNeeded[node.base] = true;
    for (const int operand : node.operands) isNeeded[operand] = true;
  }
  return isNeeded;
}

void printHead(std::ostream& out, const Node& node) {
  switch (node.kind) {
    case Kind::Argument:
      out << (node.filters ? "transformed " : node.isFrozen ? "frozen " : "") << "argument";
      break;
    case Kind::Literal: printLiteral(out, node.dtype, node.literal); break;
    case Kind::Map: out << nameOf(node.op, node.function); break;
    case Kind::View: out << "view"; break;
    case Kind::Strided: out << "restride %" << node.base << " at " << node.address; break;
    case Kind::Assembly: out << "assemble"; break;
    case Kind::Gather: out << "gather"; break;
    case Kind::Reduce: out << nameOf(node.reducer); break;
    case Kind::Scan: out << "scan along " << node.dim; break;
    case Kind::Product: out << "product"; break;
    case Kind::History: out << "history from"; break;
    case Kind::Scatter: out << "scatter " << nameOf(node.reducer); break;
    case Kind::Write: out << "write"; break;
    case Kind::Loop: out << "loop " << node.body->rounds << " times over"; break;
    case Kind::Call: out << "call" << node.callee; break;
    case Kind::CallResult: out << "result of"; break;
  }
}

void printNode(std::ostream& out, const Node& node, int id) {
  out << '%' << id;
  if (!node.hasEffect()) out << ": " << nameOf(node.dtype) << node.sizes;
  out << " = ";
  printHead(out, node);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    out << " %" << node.operands[i];
    if (node.kind == Kind::Assembly) out << " at " << node.origins[i];
  }
  for (size_t i = 0; i < node.indices.size(); ++i)
    out << (i == 0 ? " at (" : ", ") << node.indices[i] << (i + 1 == node.indices.size() ? ")" : "");
  const auto isUsual = [&, usual = contiguousStrides(node.sizes)](size_t dim) {
    return node.address.strides[dim] == usual[dim];
  };
  if (node.base == id && !std::ranges::all_of(memoryOrder(node.sizes, node.address.strides), isUsual))
    out << " with strides " << node.address.strides;
  out << '\n';
  if (node.body == nullptr) return;
  std::stringstream body;
  body << node.body->program;
  for (std::string line; std::getline(body, line);) out << "  " << line << '\n';
}

}  // namespace

void printLiteral(std::ostream& out, DType dtype, const Size& encoded) {
  isFloat(dtype) ? out << std::bit_cast<double>(encoded.constant()) : out << encoded;
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  const std::vector<bool> isNeeded = findNeeded(program);
  for (int id = 0; id < std::ssize(isNeeded); ++id) {
    if (isNeeded[id]) printNode(out, program.nodes()[id], id);
  }
  out << "return";
  for (const int id : program.results()) out << " %" << id;
  return out << '\n';
}

}  // namespace torchgraft::tensor
