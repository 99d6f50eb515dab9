#include "passes/region/remove_in_place.h"

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "csrc/ops/untracked.h"

namespace torchgraft::passes {
namespace {

using graph::require;
using torch::jit::Block;
using torch::jit::Node;
using torch::jit::Value;

bool isOwnMemoryOfEach(const TensorSpec& spec) {
  const std::vector<size_t> order =
      tensor::memoryOrder(tensor::asSizes(spec.sizes), tensor::asSizes(spec.strides));
  int64_t reach = 0;
  return std::all_of(order.rbegin(), order.rend(), [&](size_t dim) {
    return spec.strides[dim] > std::exchange(reach, reach + spec.strides[dim] * (spec.sizes[dim] - 1));
  });
}

/// A *root* is a tensor that is no view. Each value is a name for memory, and now() gives what is in it.
class Functionalizer {
 public:
  Functionalizer(torch::jit::Graph& graph, Specialization& specialization)
      : graph_(graph), specialization_(specialization) {}

  Writes run() && {
    visit(*graph_.block());
    return std::move(writes_);
  }

 private:
  using Renaming = std::unordered_map<Value*, Value*>;

  void visit(Block& block) {
    for (Node* node : std::vector<Node*>(block.nodes().begin(), block.nodes().end())) {
      if (isView(*node) || graph::isContainerOperation(*node) || graph::isTensorQuery(*node)) continue;
      if (ops::outOfPlaceKind(*node)) {
        write(node);
        continue;
      }
      rename(*node);
      for (Block* body : node->blocks()) {
        visit(*body);
        for (size_t i = 0; i + 1 < body->inputs().size(); ++i)
          writes_.counts[node->output(i)] = writes_.counts[body->outputs()[i]];
      }
    }
    derived_.clear();
    if (&block == graph_.block())
      std::erase_if(latest_,
                    [](const auto& entry) { return entry.first->node()->kind() == c10::prim::Param; });
    rename(*block.return_node());
    derived_.clear();
  }

  bool isView(const Node& node) const { return specialization_.views.contains(&node); }

  Value* rootOf(Value* value) const {
    while (isView(*value->node())) value = value->node()->input(0);
    return value;
  }

  /// `value`, with the roots behind it exchanged. `made` holds the views and containers that were built for
  /// that.
  Value* replay(Value* value, const Renaming& roots, Renaming& made) {
    if (const auto root = roots.find(value); root != roots.end()) return root->second;
    if (const auto known = made.find(value); known != made.end()) return known->second;
    Node* node = value->node();
    if (!isView(*node) && !graph::isContainerOperation(*node)) return value;
    std::vector<Value*> operands = node->inputs().vec();
    for (size_t i = 0; i < (isView(*node) ? 1 : operands.size()); ++i)
      operands[i] = replay(operands[i], roots, made);
    Node* copy = node;
    if (!node->inputs().equals(operands)) {
      copy = graph_.insertNode(graph_.createClone(node, [](Value* same) { return same; }));
      for (size_t i = 0; i < operands.size(); ++i) copy->replaceInput(i, operands[i]);
      if (isView(*node)) specialization_.views.insert(copy);
    }
    for (Value* output : node->outputs()) made.try_emplace(output, copy->output(output->offset()));
    return made.at(value);
  }

  Value* now(Value* value) { return latest_.empty() ? value : replay(value, latest_, derived_); }

  void rename(Node& node) {
    const torch::jit::WithInsertPoint here(&node);
    for (size_t i = 0; i < node.inputs().size(); ++i) node.replaceInput(i, now(node.input(i)));
  }

  bool isSameView(const Value* a, const Value* b) const {
    return a == b || (isView(*a->node()) && isView(*b->node()) && a->node()->kind() == b->node()->kind() &&
                      a->node()->outputs().size() == 1 &&
                      a->node()->inputs().slice(1) == b->node()->inputs().slice(1) &&
                      isSameView(a->node()->input(0), b->node()->input(0)));
  }

  bool sharesRoot(Value* operand, const Value* root) const {
    const auto shares = [&](Value* element) { return sharesRoot(element, root); };
    return rootOf(operand) == root || (graph::isContainerOperation(*operand->node()) &&
                                       std::ranges::any_of(operand->node()->inputs(), shares));
  }

  void requireOneOutcome(Node& node, Value* root) const {
    Value* target = node.input(0);
    const bool isElementwise = ops::definitionOf(node)->isPointwise || node.kind() == c10::aten::copy_;
    for (Value* operand : node.inputs().slice(1))
      require(!sharesRoot(operand, root) || (isElementwise && isSameView(operand, target)),
              "an operator reads what it writes");
    for (const Value* view = target; view != root; view = view->node()->input(0))
      require(view->node()->kind() != c10::Symbol::fromQualString(ops::kUntracked),
              "a piece of an unsafe split is written to");
    require(root->node()->kind() != c10::prim::Constant, "a size or a constant is written to");
    require(root->node()->owningBlock() == node.owningBlock() &&
                (root->node()->kind() != c10::prim::Param || node.owningBlock() == graph_.block()),
            "a loop writes to a tensor that it did not make");
    if (target == root && root->node()->kind() != c10::prim::Param) return;
    require(isOwnMemoryOfEach(graph::specOf(root)) && isOwnMemoryOfEach(graph::specOf(target)) &&
                c10::multiply_integers(graph::specOf(target).sizes) > 0,
            "a tensor that is written to is empty, or its elements overlap");
  }

  Value* outOfPlace(Node& node) {
    const auto operands = c10::fmap(node.inputs(), [&](Value* input) { return now(input); });
    Value* result = graph_.insertNode(graph_.create(ops::outOfPlaceKind(node).value(), operands))
                        ->copyMetadata(&node)
                        ->output();
    const at::ScalarType dtype = graph::specOf(node.input(0)).dtype;
    if (inferTypes(*result->node()).front().dtype != dtype)
      result = graph_.insert(c10::aten::to, {result, dtype});
    return result->setType(node.input(0)->type());
  }

  Value* overwritten(Value* root, Value* target, Value* values) {
    const auto insert = [&](const char* kind, at::ArrayRef<Value*> operands) {
      return graph_.insertNode(graph_.create(c10::Symbol::fromQualString(kind), operands))
          ->output()
          ->setType(root->type());
    };
    Value* copy = insert(ops::kOwnCopy, {now(root), graph_.insertConstant(graph::specOf(root).strides)});
    Renaming views;
    return insert(ops::kOverwrite, {copy, replay(target, {{root, copy}}, views), values});
  }

  /// Earlier commits that this one covers are left out.
  void commit(Value* root, Value* target, Value* values) {
    std::vector<Value*>& commits = writes_.commits;
    for (auto pair = commits.begin(); pair != commits.end();)
      pair = isSameView(*pair, target) || (target == root && rootOf(*pair) == root)
                 ? commits.erase(pair, pair + 2)
                 : pair + 2;
    commits.insert(commits.end(), {target, values});
  }

  void write(Node* node) {
    Value* target = node->input(0);
    if (ops::definitionOf(*node)->returnsOperand) return graph::replaceNode(node, {target});
    Value* root = rootOf(target);
    requireOneOutcome(*node, root);
    const torch::jit::WithInsertPoint here(node);
    Value* values = outOfPlace(*node);
    const auto repeats = specialization_.repeats.extract(node);
    const tensor::Size count = writes_.counts[now(root)] + (repeats ? repeats.mapped() : 1);
    Value* latest = target == root ? values : overwritten(root, target, values);
    writes_.counts[latest_[root] = latest] = count;
    derived_ = {{target, values}};
    if (root->node()->kind() == c10::prim::Param) {
      writes_.counts[root] = count;
      commit(root, target, values);
    }
    graph::replaceNode(node, {target});
  }

  torch::jit::Graph& graph_;
  Specialization& specialization_;
  Renaming latest_;   ///< Of the roots that have been written.
  Renaming derived_;  ///< From those, since the last write.
  Writes writes_;
};

}  // namespace

Writes removeInPlace(torch::jit::Graph& graph, Specialization& specialization) {
  return Functionalizer(graph, specialization).run();
}

}  // namespace torchgraft::passes
