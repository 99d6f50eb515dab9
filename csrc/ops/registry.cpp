#include "csrc/ops/registry.h"

#include <mutex>

#include "csrc/graph/quantized.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/probe.h"

namespace torchgraft {
namespace ops {
namespace {

using torch::jit::Node;

struct Registry {
  Registry() {
    Definer definer;
    defineBuiltInOperators(definer);
    for (auto& [overload, definition] : definer.definitions)
      definitions[overload] = std::make_shared<const OpDef>(std::move(definition));
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const OpDef>> definitions;
  std::shared_ptr<const OpDef> undefined = std::make_shared<const OpDef>();
};

Registry& registry() {
  static Registry& instance = *new Registry;  // Other threads may compile during exit.
  return instance;
}

/// The overloads' names need not agree: the twin of `pow_.Scalar` is `pow.Tensor_Scalar`.
std::string outOfPlaceOverload(const c10::FunctionSchema& inPlace, c10::Symbol kind) {
  const auto isSameType = [](const c10::Argument& a, const c10::Argument& b) {
    return *a.type() == *b.type();
  };
  for (const auto& op : torch::jit::getAllOperatorsFor(kind)) {
    if (!op->schema().is_mutable() &&
        std::ranges::equal(op->schema().arguments(), inPlace.arguments(), isSameType))
      return overloadName(op->schema());
  }
  return "";
}

TensorSpec inPlace(TensorSpec self, const TensorSpec& pure) {
  require(pure.aliasing != Aliasing::View, "an in-place view changes its operand's type");
  require(pure.sizes == self.sizes, "an in-place operator cannot broadcast its first operand");
  require(c10::canCast(pure.dtype, self.dtype), "an in-place result cannot be cast to its operand's dtype");
  self.requiresGrad = self.requiresGrad || pure.requiresGrad;
  self.aliasing = Aliasing::SameTensor;
  return self;
}

}  // namespace

std::string overloadName(const c10::FunctionSchema& schema) {
  return schema.overload_name().empty() ? schema.name() : schema.name() + "." + schema.overload_name();
}

std::string overloadName(const Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  return schema == nullptr ? node.kind().toQualString() : overloadName(*schema);
}

std::shared_ptr<torch::jit::Operator> findOverload(const std::string& overload) {
  if (overload.find("::") == std::string::npos) return nullptr;
  const size_t dot = overload.find('.');
  return torch::jit::findOperatorFor(
      {overload.substr(0, dot), dot == std::string::npos ? "" : overload.substr(dot + 1)});
}

std::shared_ptr<const OpDef> definitionOf(const Node& node) {
  const auto pure = outOfPlaceKind(node);
  const std::string overload = pure ? outOfPlaceOverload(node.schema(), *pure) : overloadName(node);
  const std::scoped_lock lock(registry().mutex);
  const auto entry = registry().definitions.find(overload);
  return entry == registry().definitions.end() ? registry().undefined : entry->second;
}

std::vector<std::shared_ptr<const OpDef>> allDefinitions() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::shared_ptr<const OpDef>> all;
  for (const auto& [overload, definition] : registry().definitions) {
    if (definition->shape) all.push_back(definition);
  }
  return all;
}

std::vector<OperatorSummary> summarizeOperators() {
  std::vector<OperatorSummary> all;
  for (const auto& definition : allDefinitions()) {
    if (const auto op = findOverload(definition->overload))
      all.push_back({c10::toString(op->schema()), definition->isPointwise});
  }
  return all;
}

bool hasShapeFunction(const Node& node) {
  return definitionOf(node)->shape != nullptr;
}

bool isPredicate(const Node& node) {
  return definitionOf(node)->isPredicate;
}

std::optional<c10::Symbol> outOfPlaceKind(const Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema == nullptr || !schema->name().ends_with('_') || schema->name().ends_with("__"))
    return std::nullopt;
  const auto writes = [](const c10::Argument& one) {
    return one.alias_info() && one.alias_info()->isWrite();
  };
  const auto& arguments = schema->arguments();
  if (std::ranges::count_if(arguments, writes) != 1 || !writes(arguments[0])) return std::nullopt;
  return c10::Symbol::fromQualString(schema->name().substr(0, schema->name().size() - 1));
}

bool mayReturnAlias(const Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  const auto isAlias = [](const c10::Argument& one) { return one.alias_info() != nullptr; };
  if (schema == nullptr || std::ranges::any_of(schema->returns(), isAlias)) return true;
  const auto definition = definitionOf(node);
  return definition->hidesAlias && definition->hidesAlias(node);
}

bool isNumberOperand(const Node& node, size_t position) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema == nullptr || position >= schema->arguments().size()) return false;
  const c10::TypePtr& type = schema->arguments()[position].type();
  const auto* optional = type->castRaw<c10::OptionalType>();
  return (optional != nullptr ? optional->getElementType() : type)->kind() == c10::TypeKind::NumberType;
}

bool takesAnyNumber(const Node& node, size_t position) {
  const auto definition = definitionOf(node);
  if (definition->runTimeIndex == position) return true;
  return isNumberOperand(node, position) && !definition->shapeRunsAten &&
         std::ranges::count(definition->fixedNumbers, node.schema().arguments()[position].name()) == 0;
}

std::vector<TensorSpec> predictTypes(const Node& node) {
  const auto definition = definitionOf(node);
  if (!definition->shape) throw Unsupported(overloadName(node) + " has no shape function");
  const Operands operands(node);
  std::vector<TensorSpec> specs;
  try {
    // Quantized operators have kernels and layouts of their own.
    const bool hasOwnKernel =
        graph::touchesQuantized(node) && (outOfPlaceKind(node) || !mayReturnAlias(node));
    require(!hasOwnKernel || definition->quantizedLowering, "it is not compiled for quantized tensors");
    specs = hasOwnKernel ? runOnZeros(operands) : definition->shape(operands);
  } catch (const c10::Error& error) {  // ATen was asked, and rejects the operands.
    throw Unsupported(error.what_without_backtrace());
  }
  if (specs.size() != node.outputs().size()) {
    throw std::logic_error("the shape function of " + overloadName(node) +
                           " gave the wrong number of results");
  }
  if (outOfPlaceKind(node)) specs[0] = inPlace(operands.tensor(0), specs[0]);
  return specs;
}

}  // namespace ops

void registerShapeFunction(const std::string& overload, const ShapeFunction& function) {
  if (!ops::findOverload(overload)) {
    throw std::invalid_argument("'" + overload +
                                "' is not a registered overload, such as 'aten::add.Tensor'");
  }
  const std::scoped_lock lock(ops::registry().mutex);
  std::shared_ptr<const ops::OpDef>& entry = ops::registry().definitions[overload];
  ops::OpDef definition = entry ? *entry : ops::OpDef{overload};
  definition.shape = function;
  entry = std::make_shared<const ops::OpDef>(std::move(definition));
}

std::vector<TensorSpec> inferTypes(torch::jit::Node& node) {
  std::vector<TensorSpec> specs = ops::predictTypes(node);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].dtype == at::ScalarType::Undefined)
      specs[i] = {};  // Of a result that the call did not ask for.
    node.output(i)->setType(graph::typeOf(specs[i]));
  }
  return specs;
}

}  // namespace torchgraft
