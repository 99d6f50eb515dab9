#include "csrc/symbolic/tracker.h"

#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/spec.h"

namespace torchgraft::symbolic {
namespace {

using tensor::Size;
using tensor::Sizes;
using torch::jit::Node;
using torch::jit::Value;

constexpr size_t kMaxTerms = 32;

/// A trace computes with sizes as 0-dim tensors.
std::optional<std::vector<int64_t>> integersOf(const c10::IValue& value) {
  if (value.isInt()) return std::vector{value.toInt()};
  if (value.isIntList()) return value.toIntVector();
  if (!value.isTensor() || value.toTensor().dim() != 0 || value.toTensor().scalar_type() != at::kLong)
    return std::nullopt;
  return std::vector{*value.toTensor().const_data_ptr<int64_t>()};
}

bool isList(const Value* value) {
  return value->type()->kind() == c10::TypeKind::ListType;
}

bool isInteger(const Value* value) {
  return !isList(value) && integersOf(torch::jit::toIValue(value).value());
}

bool isAnyOf(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, std::string_view(node.kind().toUnqualString())) > 0;
}

}  // namespace

const InputSizes* SizeTracker::ofInput(const Value* value) const {
  return inputs_.empty() || value->node() != value->owningGraph()->param_node() ? nullptr
                                                                                : &inputs_[value->offset()];
}

Sizes SizeTracker::sizesOf(Value* tensor) {
  if (const InputSizes* input = ofInput(tensor)) return input->sizes;
  const std::vector<int64_t> example = graph::specOf(tensor).sizes;
  if (inputs_.empty() || tensor->node()->kind() == c10::prim::Constant) return tensor::asSizes(example);
  const auto [entry, isNew] = placeholders_.try_emplace(tensor->unique());
  Sizes& sizes = entry->second;
  if (!isNew) return sizes;
  // A size that is 0 or 1 in the example is never symbolic.
  for (const int64_t size : example) sizes.push_back(size < 2 ? size : placeholder(size));
  Node* marker = tensor->owningGraph()->create(c10::aten::size, {tensor})->insertAfter(tensor->node());
  return placeholders_[marker->output()->setType(c10::ListType::ofInts())->unique()] = sizes;
}

const Sizes* SizeTracker::placeholdersOf(const Node& node) const {
  const auto entry =
      node.kind() == c10::aten::size ? placeholders_.find(node.output()->unique()) : placeholders_.end();
  return entry == placeholders_.end() ? nullptr : &entry->second;
}

const Sizes* SizeTracker::formulaOf(const Value* value) const {
  const auto entry = formulas_.find(value->unique());
  return entry == formulas_.end() ? nullptr : &entry->second;
}

Sizes SizeTracker::numbersOf(const Value* value) const {
  if (const Sizes* formula = formulaOf(value)) return *formula;
  const auto constant = torch::jit::toIValue(value);
  if (!constant) throw NotKnown("an operand is not constant");
  return tensor::asSizes(integersOf(*constant).value());
}

void SizeTracker::setFormula(const Value* constant, Sizes formula) {
  for (Size& size : formula) {
    // Huge coefficients, as in a hash, wrap around, and quotients are simplified as if nothing did.
    const bool mayWrap = !std::in_range<int32_t>(size.evaluate([](int) { return int64_t{1}; }));
    if (mayWrap || size.termCount() > kMaxTerms) size = guardValue(size);
  }
  if (!std::ranges::all_of(formula, &Size::isConstant)) formulas_[constant->unique()] = std::move(formula);
}

void SizeTracker::guardOperandValues(const Node& node) {
  for (const Value* input : node.inputs()) {
    const Sizes* formula = formulaOf(input);
    for (size_t i = 0; formula != nullptr && i < formula->size(); ++i) guardValue((*formula)[i]);
  }
}

Value* SizeTracker::fold(Node* node, at::ArrayRef<c10::IValue> results) {
  const bool isSymbolic = graph::isTensorQuery(*node) ||
                          std::ranges::any_of(node->inputs(), [&](Value* input) { return formulaOf(input); });
  const bool isExact = std::ranges::all_of(
      results, [](const c10::IValue& result) { return result.isBool() || integersOf(result); });
  const std::optional<Sizes> numbers =
      !inputs_.empty() && isSymbolic && isExact ? derive(*node) : std::nullopt;
  if (!numbers && !graph::isTensorQuery(*node)) guardOperandValues(*node);

  std::vector<Value*> constants;
  auto next = numbers ? numbers->begin() : Sizes::const_iterator();
  for (Value* output : node->outputs()) {
    constants.push_back(graph::replaceWithConstant(output, results[output->offset()]));
    const auto example = integersOf(results[output->offset()]);
    if (!numbers || !example) continue;
    const Sizes formula(next, next + std::ssize(*example));
    next += std::ssize(formula);
    if (!std::ranges::equal(formula, *example, {}, [&](const Size& size) { return exampleOf(size); })) {
      throw std::logic_error(c10::str("the formula for ", node->kind().toQualString(), " is wrong"));
    }
    setFormula(constants.back(), formula);
  }
  node->destroy();
  return constants.front();
}

std::optional<Sizes> SizeTracker::derive(Node& node) {
  if (graph::isTensorQuery(node)) return deriveQuery(node);
  if (isList(node.input(0)) || node.kind() == c10::prim::ListConstruct) return deriveFromLists(node);
  return deriveFromNumbers(node);
}

std::optional<Sizes> SizeTracker::deriveQuery(Node& node) {
  if (!isAnyOf(node, {"size", "shape", "numel", "len"})) return std::nullopt;
  const Sizes sizes = sizesOf(node.input(0));
  if (node.inputs().size() == 2)
    return Sizes{sizes[graph::wrapDim(guardValue(numbersOf(node.input(1))[0]), std::ssize(sizes))]};
  return isList(node.output()) ? sizes : Sizes{isAnyOf(node, {"numel"}) ? product(sizes) : sizes[0]};
}

std::optional<Sizes> SizeTracker::deriveFromLists(const Node& node) {
  const auto holdsIntegers = [](const Value* input) {
    return integersOf(torch::jit::toIValue(input).value()).has_value();
  };
  if (!holdsIntegers(node.input(0))) return std::nullopt;
  const Sizes list = numbersOf(node.input(0));
  if (isAnyOf(node, {"ListConstruct", "ListUnpack", "list", "copy", "add"})) {
    Sizes all;
    for (const Value* input : node.inputs()) std::ranges::copy(numbersOf(input), std::back_inserter(all));
    return all;
  }
  if (node.kind() == c10::aten::len) return Sizes{std::ssize(list)};
  if (isAnyOf(node, {"eq", "ne"})) {
    const Sizes other = numbersOf(node.input(1));
    if (list.size() != other.size()) return Sizes();
    const auto [a, b] = std::ranges::mismatch(
        list, other, [&](const Size& x, const Size& y) { return exampleOf(x) == exampleOf(y); });
    for (size_t i = 0; a == list.end() && i < list.size(); ++i) guardEqual(list[i], other[i]);
    if (a != list.end()) guardEqual(*a, *b);
    return Sizes();
  }
  if (!isAnyOf(node, {"__getitem__", "slice"})) return std::nullopt;
  // Which elements these pick shows on a list of positions.
  std::vector<int64_t> positions(list.size());
  std::iota(positions.begin(), positions.end(), 0);
  torch::jit::Stack stack{positions};
  for (const Value* input : node.inputs().slice(1)) {
    if (const Sizes* formula = formulaOf(input)) guardValue(formula->front());
    stack.push_back(torch::jit::toIValue(input).value());
  }
  node.getOperation()(stack);
  return c10::fmap(integersOf(stack.front()).value(), [&](int64_t position) { return list[position]; });
}

std::optional<Sizes> SizeTracker::deriveFromNumbers(const Node& node) {
  if (graph::testsIdentity(node)) return Sizes();  // The other operand is None or a bool.
  const bool hasMode = node.kind() == c10::aten::div && node.inputs().size() == 3;
  const auto operands = node.inputs().slice(0, node.inputs().size() - (hasMode ? 1 : 0));
  if (!std::ranges::all_of(operands, isInteger)) return std::nullopt;
  const Sizes numbers = c10::fmap(operands, [&](const Value* input) { return numbersOf(input)[0]; });
  const Size& a = numbers[0];
  if (isAnyOf(node, {"NumToTensor", "Int", "IntImplicit", "ScalarImplicit"})) return Sizes{a};
  if (node.kind() == c10::aten::neg) return Sizes{a * -1};
  if (numbers.size() < 2) return std::nullopt;
  if (isAnyOf(node, {"__range_length"}) && (numbers[2] == 1 || numbers[2] == -1)) {
    const Size length = (numbers[1] - a) * numbers[2];
    return Sizes{guardLess(length, 0) ? 0 : length};
  }
  const Size b = numbers[1] * (numbers.size() > 2 ? numbers[2] : 1);  // That is alpha.
  if (isAnyOf(node, {"add", "sub", "mul"}))
    return Sizes{node.kind() == c10::aten::add ? a + b : node.kind() == c10::aten::sub ? a - b : a * b};
  if (numbers.size() > 2) return std::nullopt;

  // Where neither operand is negative, all the roundings agree.
  if ((hasMode || isAnyOf(node, {"floordiv", "floor_divide", "remainder"})) && !guardLess(a, 0) &&
      guardLess(0, b)) {
    return Sizes{node.kind() == c10::aten::remainder ? a - divide(a, b) * b : divide(a, b)};
  }
  if (node.kind() == c10::prim::min || node.kind() == c10::prim::max) {
    return Sizes{guardLess(a, b) == (node.kind() == c10::prim::min) ? a : b};
  }
  if (isAnyOf(node, {"eq", "ne"})) {
    guardEqual(a, b);
  } else if (isAnyOf(node, {"lt", "ge", "gt", "le"})) {
    isAnyOf(node, {"lt", "ge"}) ? guardLess(a, b) : guardLess(b, a);
  } else {
    return std::nullopt;
  }
  return Sizes();
}

}  // namespace torchgraft::symbolic
