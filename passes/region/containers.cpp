#include "passes/region/containers.h"

#include <ATen/ExpandUtils.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/modes.h"
#include "csrc/graph/slots.h"
#include "csrc/ops/registry.h"
#include "csrc/ops/shapes.h"
#include "csrc/ops/untracked.h"
#include "csrc/symbolic/pieces.h"
#include "csrc/tensor/layout.h"
#include "passes/region/inputs.h"
#include "passes/region/meshgrid.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

std::vector<Value*> elementsOf(Value* container) {
  Node* node = container->node();
  if (node->kind() == prim::ListConstruct || node->kind() == prim::TupleConstruct)
    return node->inputs().vec();
  const auto constant = torch::jit::toIValue(container);
  require(constant.has_value(), "a list or tuple is built elsewhere");
  const auto elements =
      constant->isTuple() ? constant->toTupleRef().elements().asArrayRef() : constant->toListRef();
  return c10::fmap(elements,
                   [&](const c10::IValue& element) { return node->owningGraph()->insertConstant(element); });
}

/// Inputs that are one tensor have become one value, and so have conversions that return their operand.
bool isSameObject(const Value* a, const Value* b) {
  if (a == b || (a->mustBeNone() && b->mustBeNone())) return true;
  for (const Value* value : {a, b}) {
    const Node& node = *value->node();
    require(value->mustBeNone() || value->mustNotBeNone(), "a value may or may not be None");
    const bool mayBeOther =
        node.kind() == prim::Constant || node.kind() == aten::flatten || ops::outOfPlaceKind(node);
    require(!mayBeOther || a->mustBeNone() || b->mustBeNone(), "two values may or may not be one tensor");
  }
  return false;
}

/// The lengths along `dim` of the `count` results of `split` or `chunk`.
tensor::Sizes lengthsOf(Node& node, int64_t dim, size_t count, symbolic::SizeTracker& tracker) {
  const tensor::Size size = tracker.sizesOf(node.input(0))[dim];
  const tensor::Sizes given = tracker.numbersOf(node.input(1));
  if (node.input(1)->type()->cast<c10::ListType>()) {
    tracker.guardEqual(std::reduce(given.begin(), given.end()), size);
    for (const tensor::Size& length : given) tracker.guardLess(length, 0);
    return given;
  }
  const tensor::Size length = node.kind() == aten::chunk
                                  ? symbolic::chunkLength(tracker, size, tracker.guardValue(given[0]))
                                  : given[0];
  return symbolic::piecesOf(tracker, size, length, count);
}

std::vector<Value*> splitIntoViews(Node& node, symbolic::SizeTracker& tracker) {
  const Operands operands(node);
  const TensorSpec self = operands.tensor(0);
  const int64_t dim =
      graph::wrapDim(tracker.guardValue(tracker.numbersOf(node.inputs().back())[0]), self.rank());
  const size_t count = ops::runView(operands, self).size();
  Graph& graph = *node.owningGraph();
  std::vector<Value*> views;
  if (node.kind() == aten::unbind) {
    tracker.guardValue(tracker.sizesOf(node.input(0))[dim]);
    while (views.size() < count)
      views.push_back(graph.insert(aten::select, {node.input(0), dim, std::ssize(views)}));
    return views;
  }
  const auto number = [&](const tensor::Size& size) {
    Value* constant = graph.insertConstant(tracker.exampleOf(size));
    tracker.setFormula(constant, {size});
    return constant;
  };
  tensor::Size start = 0;
  for (const tensor::Size& length : lengthsOf(node, dim, count, tracker)) {
    views.push_back(graph.insert(aten::narrow, {node.input(0), dim, number(start), number(length)}));
    start += length;
  }
  return views;
}

/// Of `unsafe_chunk` and its kin, whose checks are those of the operator without the prefix.
std::vector<Value*> splitUntracked(Node& node, c10::Symbol safeKind, symbolic::SizeTracker& tracker) {
  require(graph::Modes::assumed().gradients == graph::Gradients::None ||
              !graph::specOf(node.input(0)).requiresGrad,
          "an unsafe split has no compiled derivative");
  Graph& graph = *node.owningGraph();
  Node* safe = graph.insertNode(graph.create(safeKind, node.inputs()));
  const std::vector<Value*> views = splitIntoViews(*safe, tracker);
  safe->destroy();
  return c10::fmap(
      views, [&](Value* view) { return graph.insert(c10::Symbol::fromQualString(ops::kUntracked), {view}); });
}

std::vector<Value*> broadcastTogether(const std::vector<Value*>& tensors, symbolic::SizeTracker& tracker) {
  std::vector<int64_t> example;
  tensor::Sizes sizes;
  for (Value* tensor : tensors) {
    example = at::infer_size(example, graph::specOf(tensor).sizes);
    sizes = tensor::broadcastSizes(sizes, tracker.sizesOf(tensor));
  }
  return c10::fmap(tensors, [&](Value* tensor) {
    if (graph::specOf(tensor).sizes == example) {
      for (size_t dim = 0; dim < sizes.size(); ++dim)
        tracker.guardEqual(tracker.sizesOf(tensor)[dim], sizes[dim]);
      return tensor;
    }
    Value* list = tensor->owningGraph()->insertConstant(example);
    tracker.setFormula(list, sizes);
    return tensor->owningGraph()->insert(aten::expand, {tensor, list});
  });
}

/// As in `sizes[dim] = count`.
Value* withNumberSet(Node& node, symbolic::SizeTracker& tracker) {
  require(std::ranges::all_of(node.inputs(),
                              [](const Value* input) { return torch::jit::toIValue(input).has_value(); }),
          "a list of numbers is not known");
  tensor::Sizes numbers = tracker.numbersOf(node.input(0));
  numbers[graph::wrapDim(tracker.guardValue(tracker.numbersOf(node.input(1))[0]), std::ssize(numbers))] =
      tracker.numbersOf(node.input(2))[0];
  Value* list = node.owningGraph()->insertConstant(
      c10::fmap(numbers, [&](const tensor::Size& number) { return tracker.exampleOf(number); }));
  tracker.setFormula(list, std::move(numbers));
  return list;
}

/// From here on, a new list takes the place of the old one. No one else may hold that.
Value* changeList(Node& node, symbolic::SizeTracker& tracker) {
  Graph& graph = *node.owningGraph();
  Value* list = node.input(0);
  const bool isSpelledOut = list->node()->kind() == prim::ListConstruct;
  const auto holdsIt = [&](const torch::jit::Use& use) {
    return use.user->isBefore(&node) &&
           (graph::isContainerOperation(*use.user) || graph::writesSlot(*use.user));
  };
  require((isSpelledOut || (list->node()->kind() == prim::Constant && inputBehind(list) == nullptr)) &&
              std::ranges::none_of(list->uses(), holdsIt),
          "a list that others can see is changed");
  if (node.kind() == aten::_set_item) {
    Value* changed = withNumberSet(node, tracker);
    list->replaceAllUsesAfterNodeWith(&node, changed);
    return changed;
  }
  std::vector<Value*> elements = isSpelledOut ? list->node()->inputs().vec() : std::vector<Value*>();
  Value* popped = nullptr;
  if (node.kind() == aten::pop) {
    const auto place =
        elements.begin() +
        graph::wrapDim(tracker.guardValue(tracker.numbersOf(node.input(1))[0]), std::ssize(elements));
    popped = *place;
    elements.erase(place);
  } else {
    std::ranges::copy(node.kind() == aten::add_ ? elementsOf(node.input(1)) : std::vector{node.input(1)},
                      std::back_inserter(elements));
  }
  Value* changed = graph.insertNode(graph.createList(list->type()->containedType(0), elements))->output();
  if (!isSpelledOut) changed = graph.insert(aten::add, {list, changed});
  list->replaceAllUsesAfterNodeWith(&node, changed);
  return popped != nullptr ? popped : changed;
}

std::vector<Value*> resultsOf(Node& node, symbolic::SizeTracker& tracker) {
  Graph& graph = *node.owningGraph();
  const c10::Symbol kind = node.kind();
  if (kind == prim::unchecked_cast) return {node.input()};
  if (graph::changesList(node)) return {changeList(node, tracker)};
  if (kind == aten::__is__ || kind == aten::__isnot__) {
    return {graph.insertConstant(isSameObject(node.input(0), node.input(1)) == (kind == aten::__is__))};
  }
  const auto listOf = [&](const std::vector<Value*>& tensors) {
    return graph.insertNode(graph.createList(c10::TensorType::get(), tensors))->output();
  };
  if (const std::string name = kind.toUnqualString(); name.starts_with("unsafe_"))
    return {listOf(splitUntracked(node, c10::Symbol::aten(name.substr(name.find('_') + 1)), tracker))};
  if (kind == aten::meshgrid) return {listOf(expandToGrid(node, elementsOf(node.input(0)), tracker))};
  if (graph::isTensor(node.input(0)) || kind == aten::broadcast_tensors) {
    const auto views = kind == aten::broadcast_tensors ? broadcastTogether(elementsOf(node.input(0)), tracker)
                                                       : splitIntoViews(node, tracker);
    return {listOf(views)};
  }
  tracker.guardOperandValues(node);
  std::vector<Value*> elements = elementsOf(node.input(0));
  if (kind == aten::add) {
    std::ranges::copy(elementsOf(node.input(1)), std::back_inserter(elements));
    return {listOf(elements)};
  }
  if (kind == aten::mul) {
    constexpr int64_t kMaxCopies = 1024;
    const int64_t copies = Operands(node).constant(1).toInt();
    require(copies <= kMaxCopies, "a list is too long");
    std::vector<Value*> all;
    for (int64_t i = 0; i < copies; ++i) all.insert(all.end(), elements.begin(), elements.end());
    return {listOf(all)};
  }
  if (kind == aten::len) return {graph.insertConstant(std::ssize(elements))};
  if (kind == aten::__getitem__ || kind == prim::TupleIndex) {
    return {elements[graph::wrapDim(Operands(node).constant(1).toInt(), std::ssize(elements))]};
  }
  require(elements.size() == node.outputs().size(), "a list has another length than its unpacking");
  return elements;
}

}  // namespace

bool resolveContainerOperation(Node* node, symbolic::SizeTracker& tracker) {
  if (node->kind() == prim::ListConstruct || node->kind() == prim::TupleConstruct ||
      node->kind() == prim::DictConstruct || node->kind() == prim::Uninitialized)
    return false;
  std::vector<Value*> results;
  try {
    const torch::jit::WithInsertPoint here(node);
    results = resultsOf(*node, tracker);
  } catch (const c10::Error& error) {  // ATen was asked, and rejects the operands.
    throw Unsupported(error.what_without_backtrace());
  }
  graph::replaceNode(node, results);
  return true;
}

void spellOutList(Value* constant) {
  Graph& graph = *constant->owningGraph();
  const torch::jit::WithInsertPoint here(constant->node());
  constant->replaceAllUsesWith(
      graph.insertNode(graph.createList(constant->type()->containedType(0), elementsOf(constant)))->output());
}

}  // namespace torchgraft::passes
