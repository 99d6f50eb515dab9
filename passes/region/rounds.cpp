#include "passes/region/rounds.h"

#include <numeric>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/recurrent.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/aten_call.h"
#include "csrc/ops/registry.h"
#include "csrc/ops/shapes.h"
#include "csrc/tensor/layout.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Use;
using torch::jit::Value;
namespace aten = c10::aten;
namespace prim = c10::prim;

bool isTensorList(const Value* value) {
  return *value->type() == *c10::ListType::ofTensors();
}

/// As the last index of `y[:, t, :]`.
bool isWholeSlice(const Node& node) {
  const auto isAbsentOr = [&](size_t position, int64_t number) {
    return node.input(position)->mustBeNone() ||
           torch::jit::constant_as<int64_t>(node.input(position)) == number;
  };
  return node.kind() == aten::slice && isAbsentOr(2, 0) && isAbsentOr(3, INT64_MAX) && isAbsentOr(4, 1);
}

bool isRecurrentLayer(const Node* node) {
  return graph::RecurrentCall::isOne(*node) || node->kind() == c10::Symbol::aten("quantized_lstm") ||
         node->kind() == c10::Symbol::aten("quantized_gru");
}

class RoundsBuilder {
 public:
  RoundsBuilder(Node& loop, symbolic::SizeTracker& tracker, Specialization& specialization)
      : loop_(loop),
        graph_(*loop.owningGraph()),
        tracker_(tracker),
        specialization_(specialization),
        rounds_(*graph_.create(roundsKind(), {loop.input(0)}, 0)->insertBefore(&loop)),
        body_(*rounds_.addBlock()) {}

  void build(const std::function<void(Block&)>& evaluate) {
    copyBody();
    takeAppends();
    evaluate(body_);
    require(!ops::holdsAtenCall(body_), "a loop holds an operator that is not compiled");
    require(std::none_of(body_.nodes().begin(), body_.nodes().end(), isRecurrentLayer),
            "a loop holds a recurrent layer, which is a loop too");
    hoistViews();
    takeRowWrites();
    finishStates();
    for (const Collected& one : collected_) handOver(one);
    loop_.destroy();
  }

 private:
  /// A tensor of each round, and where it goes: to the end of a list, or to its row of a tensor.
  struct Collected {
    Value* destination;
    int64_t dim = 0;
  };

  void copyBody() {
    std::vector<Value*> inputs{body_.addInput()->setType(c10::IntType::get())};
    for (Value* first : loop_.inputs().slice(2)) {
      if (isTensorList(first)) {
        inputs.push_back(first);
        continue;
      }
      TensorSpec state = ops::copyOf(graph::specOf(first));
      state.requiresGrad = false;
      rounds_.addInput(first);
      inputs.push_back(body_.addInput()->setType(graph::typeOf(state)));
    }
    const std::vector<Value*> outputs = graph::copyBlock(*loop_.blocks()[0], inputs, body_.return_node());
    require(torch::jit::constant_as<bool>(outputs[0]) == true, "a loop may end early");
    for (size_t i = 1; i < outputs.size(); ++i) {
      Value* result = inputs[i];
      if (isTensorList(result)) {
        require(outputs[i]->node()->kind() == aten::add_ && outputs[i]->node()->input(0) == result,
                "a loop replaces a list");
      } else {
        body_.registerOutput(outputs[i]);
        result = rounds_.addOutput();
      }
      loop_.output(i - 1)->replaceAllUsesWith(result);
    }
    loop_.removeAllInputs();
    loop_.eraseBlock(0);
  }

  void takeAppends() {
    for (Node* node : graph::allNodes(body_)) {
      if (node->owningBlock() != &body_ || !graph::changesList(*node) ||
          graph::isInside(node->input(0), body_))
        continue;
      Value* added = node->input(1);
      if (node->kind() == aten::add_ && added->node()->kind() == prim::ListConstruct &&
          added->node()->inputs().size() == 1)
        added = added->node()->input();
      require(graph::isTensor(added) && !node->output()->hasUses(),
              "a loop does not add one tensor to a list");
      body_.registerOutput(added);
      collected_.push_back({node->input(0)});
      node->destroy();
    }
    const auto changesOuterList = [&](Node* node) {
      return graph::changesList(*node) && !graph::isInside(node->input(0), body_);
    };
    require(std::ranges::none_of(graph::allNodes(body_), changesOuterList),
            "a branch in a loop changes a list");
    for (const Collected& one : collected_) {
      const auto joinsIt = [&](const Use& use) {
        return (use.user->kind() == aten::stack || use.user->kind() == aten::cat) &&
               use.user->isAfter(&loop_);
      };
      const Node& list = *one.destination->node();
      require(list.kind() == prim::ListConstruct && list.inputs().empty() &&
                  std::ranges::all_of(one.destination->uses(), joinsIt) &&
                  std::ranges::count(collected_, one.destination, &Collected::destination) == 1,
              "a list that a loop fills is not only stacked");
    }
  }

  void hoistViews() {
    for (Node* node : graph::allNodes(body_)) {
      const bool isFree = node->kind() == prim::Constant || specialization_.views.contains(node) ||
                          tracker_.placeholdersOf(*node) != nullptr;
      if (isFree &&
          std::ranges::none_of(node->inputs(), [&](Value* input) { return graph::isInside(input, body_); }))
        node->moveBefore(&rounds_);
    }
  }

  const Value* rootOf(const Value* value) const {
    while (specialization_.views.contains(value->node()) || ops::outOfPlaceKind(*value->node()))
      value = value->node()->input(0);
    return value;
  }

  /// Finds each `y[:, t] = value`. Nothing else in the loop may use `y`.
  void takeRowWrites() {
    std::vector<const Value*> roots;
    for (Node* write : graph::allNodes(body_)) {
      if (write->kind() != aten::copy_ || graph::isInside(rootOf(write->input(0)), body_)) continue;
      std::vector<Node*> dead{write, write->input(0)->node()};
      while (isWholeSlice(*dead.back())) dead.push_back(dead.back()->input(0)->node());
      Node& row = *dead.back();
      require(row.kind() == aten::select && row.input(2) == body_.inputs()[0] &&
                  !graph::isInside(row.input(0), body_),
              "a loop writes to something other than the row of its counter");
      body_.registerOutput(write->input(1));
      collected_.push_back(
          {row.input(0), graph::wrapDim(tracker_.guardValue(tracker_.numbersOf(row.input(1))[0]),
                                        graph::specOf(row.input(0)).rank())});
      roots.push_back(rootOf(row.input(0)));
      for (Node* node : dead) {
        require(!node->output()->hasUses(), "a loop reads a row that it writes");
        specialization_.views.erase(node);
        node->destroy();
      }
    }
    std::vector<Node*> readers = graph::allNodes(body_);
    readers.push_back(body_.return_node());
    const std::function<bool(const Value*)> isWritten = [&](const Value* value) {
      return std::ranges::count(roots, rootOf(value)) > 0 ||
             (graph::isContainerOperation(*value->node()) &&
              std::ranges::any_of(value->node()->inputs(), isWritten));
    };
    require(
        std::set(roots.begin(), roots.end()).size() == roots.size() &&
            std::ranges::none_of(rounds_.inputs(), isWritten) &&
            std::ranges::none_of(
                readers, [&](const Node* node) { return std::ranges::any_of(node->inputs(), isWritten); }),
        "a loop reads a tensor that it writes");
  }

  /// One body has to serve all rounds, and the last states have to be tensors of their own.
  void finishStates() {
    const auto seesGaps = [](const Node* node) {
      return node->kind() == aten::view || ops::outOfPlaceKind(*node);
    };
    std::set<const Value*> roots;
    for (Value* last : rounds_.outputs()) {
      const Value* next = body_.outputs()[last->offset()];
      const TensorSpec first = graph::specOf(rounds_.input(last->offset() + 1));
      const TensorSpec state = graph::specOf(body_.inputs()[last->offset() + 1]);
      const TensorSpec spec = graph::specOf(next);
      const auto keepsStride = [&](size_t dim) { return spec.strides[dim] == state.strides[dim]; };
      require(spec.dtype == state.dtype && spec.sizes == state.sizes &&
                  std::ranges::all_of(
                      tensor::memoryOrder(tensor::asSizes(spec.sizes), tensor::asSizes(spec.strides)),
                      keepsStride) &&
                  (first.strides == state.strides || std::ranges::none_of(graph::allNodes(body_), seesGaps)),
              "a loop's state changes its type");
      const Node& source = *rootOf(next)->node();
      require(!specialization_.views.contains(next->node()) && source.owningBlock() == &body_ &&
                  source.kind() != prim::Param && roots.insert(rootOf(next)).second,
              "a loop's state is not a new tensor");
      last->setType(graph::typeOf(spec));
    }
  }

  /// Moves the first dimension of `x` to `dim`.
  Value* withRoundsAt(Value* x, int64_t rank, int64_t dim) {
    std::vector<int64_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
    return graph_.insert(aten::permute, {x, order});
  }

  void handOver(const Collected& collected) {
    const TensorSpec part = graph::specOf(body_.outputs()[rounds_.outputs().size()]);
    const tensor::Size count = tracker_.numbersOf(rounds_.input(0))[0];
    std::vector<int64_t> sizes = part.sizes;
    sizes.insert(sizes.begin(), tracker_.exampleOf(count));
    Value* stacked = rounds_.addOutput()->setType(graph::typeOf(part.withSizes(sizes)));
    if (graph::isTensor(collected.destination)) {
      const torch::jit::WithInsertPoint here(&loop_);
      const int64_t rank = graph::specOf(collected.destination).rank();
      for (int64_t added = std::ssize(sizes); added < rank; ++added)
        stacked = graph_.insert(aten::unsqueeze, {stacked, 1});
      Value* rows = graph_.insert(aten::narrow, {collected.destination, collected.dim, 0, rounds_.input(0)});
      specialization_
          .repeats[graph_.insert(aten::copy_, {rows, withRoundsAt(stacked, rank, collected.dim), false})
                       ->node()] = count;
      return;
    }
    // The layout of a concatenation follows that of its parts.
    require(part.rank() < 3 || graph::metaTensor(part).is_contiguous(),
            "a loop collects tensors that are not contiguous");
    for (const Use& use : torch::jit::use_list(collected.destination->uses())) {
      const torch::jit::WithInsertPoint here(use.user);
      const bool isCat = use.user->kind() == aten::cat;
      const int64_t dim =
          graph::wrapDim(Operands(*use.user).constant(1).toInt(), part.rank() + (isCat ? 0 : 1));
      tracker_.guardOperandValues(*use.user);
      Value* joined = withRoundsAt(stacked, part.rank() + 1, dim);
      if (isCat) joined = graph_.insert(aten::flatten, {joined, dim, dim + 1});
      graph::replaceNode(use.user,
                         {graph_.insert(aten::clone, {joined},
                                        {{"memory_format", c10::IValue(at::MemoryFormat::Contiguous)}})});
    }
  }

  Node& loop_;
  torch::jit::Graph& graph_;
  symbolic::SizeTracker& tracker_;
  Specialization& specialization_;
  Node& rounds_;
  Block& body_;
  std::vector<Collected> collected_;  ///< In the order of the body's outputs, after the states.
};

}  // namespace

c10::Symbol roundsKind() {
  static const auto kKind = c10::Symbol::fromQualString("torchgraft::Rounds");
  return kKind;
}

bool countsRounds(const Node& node) {
  const auto isInt = [](const Value* value) { return value->type()->kind() == c10::TypeKind::IntType; };
  const auto isConstant = [](const Value* value) { return value->node()->kind() == prim::Constant; };
  return std::ranges::count(std::array{aten::add, aten::sub, aten::mul, aten::__derive_index}, node.kind()) >
             0 &&
         node.owningBlock()->owningNode() != nullptr && std::ranges::all_of(node.inputs(), isInt) &&
         !std::ranges::all_of(node.inputs(), isConstant);
}

bool keepsRounds(Node& loop, symbolic::SizeTracker& tracker) {
  const auto computes = [](const Node* node) {
    return !graph::isBookkeeping(*node) && ops::hasShapeFunction(*node);
  };
  return loop.owningBlock()->owningNode() == nullptr && !loop.hasAttribute(c10::attr::value) &&
         std::ranges::any_of(graph::allNodes(*loop.blocks()[0]), computes) &&
         Operands(loop).constant(1).toBool() &&
         torch::jit::constant_as<bool>(loop.blocks()[0]->outputs()[0]) == true &&
         tracker.guardLess(1, tracker.numbersOf(loop.input(0))[0]);
}

void markAsUnrolled(Node& loop) {
  loop.i_(c10::attr::value, 0);  // The rounds that have been peeled off.
}

void makeRounds(Node* loop, symbolic::SizeTracker& tracker, Specialization& specialization,
                const std::function<void(Block&)>& evaluate) {
  RoundsBuilder(*loop, tracker, specialization).build(evaluate);
}

bool selectInsteadOfUnbind(Node* node) {
  if (node->kind() != aten::unbind) return false;
  const torch::jit::use_list uses = node->output()->uses();
  const auto onlyReads = [](const Use& use) {
    return use.user->kind() == aten::len || use.user->kind() == aten::__getitem__;
  };
  const auto isInLoop = [](const Use& use) {
    const Node* owner = use.user->owningBlock()->owningNode();
    return owner != nullptr && owner->kind() == prim::Loop;
  };
  if (!std::ranges::all_of(uses, onlyReads) || std::ranges::none_of(uses, isInLoop)) return false;
  for (const Use& use : uses) {
    const torch::jit::WithInsertPoint here(use.user);
    torch::jit::Graph& graph = *node->owningGraph();
    graph::replaceNode(
        use.user, {use.user->kind() == aten::len
                       ? graph.insert(aten::size, {node->input(0), node->input(1)})
                       : graph.insert(aten::select, {node->input(0), node->input(1), use.user->input(1)})});
  }
  node->destroy();
  return true;
}

}  // namespace torchgraft::passes
