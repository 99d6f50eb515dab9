#include "csrc/graph/bookkeeping.h"

#include "csrc/graph/slots.h"
#include "csrc/graph/spec.h"

namespace torchgraft::graph {
namespace {

using c10::TypeKind;
using torch::jit::Node;
using torch::jit::Value;

bool isNamed(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, std::string_view(node.kind().toQualString())) > 0;
}

bool holds(const c10::TypePtr& type, TypeKind kind) {
  const auto holdsIt = [&](const c10::TypePtr& inner) { return holds(inner, kind); };
  return type->kind() == kind ||
         (type->kind() != TypeKind::ClassType && std::ranges::any_of(type->containedTypes(), holdsIt));
}

/// Not a list of lists: whoever gets a copy of such a constant could change the lists inside it.
bool isPlainData(const c10::TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::ListType:
      return !holds(type->containedType(0), TypeKind::ListType) && isPlainData(type->containedType(0));
    case TypeKind::OptionalType: return isPlainData(type->containedType(0));
    case TypeKind::BoolType:
    case TypeKind::DeviceObjType:
    case TypeKind::FloatType:
    case TypeKind::IntType:
    case TypeKind::NoneType:
    case TypeKind::NumberType:
    case TypeKind::StringType: return true;
    default: return false;
  }
}

bool takesTensor(const Node& node) {
  return !node.inputs().empty() && isTensor(node.input(0));
}

}  // namespace

bool holdsTensors(const c10::TypePtr& type) {
  return holds(type, TypeKind::TensorType);
}

bool testsIdentity(const Node& node) {
  return node.kind() == c10::aten::__is__ || node.kind() == c10::aten::__isnot__;
}

bool isArithmetic(const Node& node) {
  const auto isPlain = [](const Value* value) { return isPlainData(value->type()); };
  if (!std::ranges::all_of(node.inputs(), isPlain) || !std::ranges::all_of(node.outputs(), isPlain))
    return false;
  if (isNamed(node, {"prim::ListConstruct", "prim::ListUnpack", "aten::format"})) return true;
  // A plan knows its operands by value, which does not say whether two lists or strings are one.
  if (testsIdentity(node)) {
    return std::ranges::any_of(node.inputs(), [](const Value* input) {
      return input->mustBeNone() || input->type()->kind() == TypeKind::BoolType;
    });
  }
  // These pass on their operand itself, and folding would make a copy.
  if (isNamed(node, {"prim::unchecked_cast", "prim::unchecked_unwrap_optional", "aten::_unwrap_optional"}) &&
      (holds(node.output()->type(), TypeKind::ListType) ||
       holds(node.output()->type(), TypeKind::StringType)))
    return false;
  // One without operands can only be reading some global state.
  const c10::FunctionSchema* schema = node.maybeSchema();
  return (node.kind().is_aten() || node.kind().is_prim()) && !node.inputs().empty() &&
         !node.outputs().empty() && schema != nullptr && !schema->is_mutable() && !node.hasSideEffects() &&
         !node.isNondeterministic();
}

bool isTensorQuery(const Node& node) {
  return takesTensor(node) &&
         isNamed(node, {"aten::size", "aten::dim", "aten::numel", "aten::len", "aten::is_floating_point",
                        "aten::is_complex", "prim::shape", "prim::dtype", "prim::device", "prim::layout",
                        "prim::is_cpu", "prim::is_cuda", "prim::is_nested", "prim::is_quantized",
                        "prim::is_sparse", "prim::requires_grad"});
}

bool changesList(const Node& node) {
  if (node.kind() == c10::aten::_set_item) return *node.input(0)->type() == *c10::ListType::ofInts();
  if (node.kind() != c10::aten::pop && node.kind() != c10::aten::add_)
    return node.kind() == c10::aten::append;
  return *node.input(0)->type() == *c10::ListType::ofTensors();
}

bool isContainerOperation(const Node& node) {
  if (changesList(node) || buildsDict(node)) return true;
  if (takesTensor(node) &&
      isNamed(node, {"aten::split", "aten::split_with_sizes", "aten::chunk", "aten::unbind",
                     "aten::unsafe_split", "aten::unsafe_split_with_sizes", "aten::unsafe_chunk"}))
    return !node.outputs().empty();  // The `out=` forms have none.
  if (node.kind() == c10::aten::meshgrid) return true;
  if (isNamed(node, {"aten::add", "aten::mul"})) return *node.input(0)->type() == *c10::ListType::ofTensors();
  if (isNamed(node, {"aten::len", "aten::__getitem__"}))
    return node.input(0)->type()->kind() == TypeKind::ListType;
  if (testsIdentity(node))
    return node.input(0)->mustBeNone() || node.input(1)->mustBeNone() || comparesTensors(node);
  return isNamed(
      node, {"prim::ListConstruct", "prim::ListUnpack", "prim::TupleConstruct", "prim::TupleUnpack",
             "prim::TupleIndex", "prim::unchecked_cast", "prim::Uninitialized", "aten::broadcast_tensors"});
}

bool comparesTensors(const Node& node) {
  const auto isTensor = [](const Value* value) {
    return value->type()->isSubtypeOf(*c10::OptionalType::ofTensor()) && !value->mustBeNone();
  };
  return testsIdentity(node) && std::ranges::all_of(node.inputs(), isTensor);
}

bool makesTensorOfNumber(const Node& node) {
  return node.kind() == c10::prim::NumToTensor;
}

bool makesNumberOfTensor(const Node& node) {
  return takesTensor(node) && isNamed(node, {"aten::Int", "aten::Float", "aten::Bool", "aten::ScalarImplicit",
                                             "aten::IntImplicit", "aten::FloatImplicit"});
}

bool isBookkeeping(const Node& node) {
  return isTensorQuery(node) || isContainerOperation(node) || isArithmetic(node) ||
         makesTensorOfNumber(node) || makesNumberOfTensor(node);
}

}  // namespace torchgraft::graph
