#include "csrc/diagnostics/instrument.h"

#include "csrc/diagnostics/recording.h"
#include "csrc/diagnostics/report.h"
#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/ops/aten_call.h"
#include "csrc/pattern/origin.h"

namespace torchgraft::diagnostics {
namespace {

using torch::jit::Block;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;
namespace prim = c10::prim;

/// An attribute stays with its node through the executor's later passes, which may copy it.
c10::Symbol reasonKey() {
  return c10::Symbol::attr("left_out");
}

c10::Symbol notReachedKey() {
  return c10::Symbol::attr("not_reached");
}

c10::Symbol stepKey() {
  return c10::Symbol::attr("step");
}

void insertTick(Node& before, int64_t step, bool interrupts = false) {
  Node* tick = before.owningGraph()->create(graph::tickKind(), 0)->i_(c10::attr::index, step);
  tick->i_(c10::attr::value, interrupts ? 1 : 0)->insertBefore(&before);
}

bool givesTensors(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* output) { return graph::holdsTensors(output->type()); });
}

/// As `is_grad_enabled()`.
bool readsOnlyAFlag(const Node& node) {
  return node.kind().is_aten() && node.inputs().empty();
}

/// Only finds the values that other nodes compute on.
bool isPlumbing(const Node& node) {
  return node.kind() == prim::Constant || node.kind() == prim::GetAttr || readsOnlyAFlag(node) ||
         node.kind() == graph::wantsGradientKind() ||
         (graph::isBookkeeping(node) &&
          !(graph::makesNumberOfTensor(node) && node.hasAttribute(reasonKey())));
}

class Instrumenter {
 public:
  explicit Instrumenter(Recording& recording) : recording_(recording) {}

  void run(Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (graph::holdsTensors(input->type()) && input->hasUses())
        sources_[input] = add({input->debugNameBase(), std::nullopt});
    }
    timeBlock(*graph.block());
  }

 private:
  /// The operators that a value comes from.
  using Sources = std::set<size_t>;

  void timeBlock(Block& block) {
    bool isTiming = block.owningNode() != nullptr;
    for (Node* node : std::vector<Node*>(block.nodes().begin(), block.nodes().end())) {
      if (isPlumbing(*node)) {
        if (node->kind() != prim::Constant && std::exchange(isTiming, false))
          insertTick(*node, graph::kNoStep);
        define(node->outputs(), sourcesOf(node->inputs()));
      } else {
        timeStep(*node);
        isTiming = true;
      }
    }
    if (isTiming) insertTick(*block.return_node(), graph::kNoStep);
  }

  size_t addStep(Node& node) {
    recording_.steps.push_back({node.kind().toQualString(), pattern::sourceLineOf(node),
                                node.hasAttribute(reasonKey()) ? node.s(reasonKey()) : ""});
    return recording_.steps.size() - 1;
  }

  void timeStep(Node& node) {
    const size_t step = addStep(node);
    insertTick(node, static_cast<int64_t>(step));
    if (node.kind() == graph::regionKind()) return describeRegion(node, step);
    Sources results = add(node, step);
    const Sources itself = results;
    for (Block* inner : node.blocks()) {
      define(inner->inputs(), itself);
      timeBlock(*inner);
      results.merge(sourcesOf(inner->outputs()));
    }
    define(node.outputs(), results);
  }

  void describeRegion(Node& region, size_t step) {
    Graph& inside = *region.g(c10::attr::Subgraph);
    for (const Value* input : inside.inputs()) sources_[input] = sourcesOf(region.input(input->offset()));
    describeBlock(*inside.block(), step);
    for (const Value* output : region.outputs())
      sources_[output] = sourcesOf(inside.outputs()[output->offset()]);
  }

  void describeBlock(Block& block, size_t step) {
    for (Node* node : block.nodes()) {
      if (node->hasAttribute(notReachedKey())) continue;
      const bool isOperator = node->blocks().empty() && !isPlumbing(*node) && givesTensors(*node);
      if (ops::isAtenCall(*node)) node->i_(stepKey(), static_cast<int64_t>(addStep(*node)));
      Sources results = isOperator ? add(*node, stepOfCall(*node).value_or(step)) : sourcesOf(node->inputs());
      for (Block* inner : node->blocks()) {
        describeBlock(*inner, step);
        results.merge(sourcesOf(inner->outputs()));
      }
      // Sizes would tie every operator to every other.
      if (givesTensors(*node)) define(node->outputs(), results);
    }
  }

  Sources add(Recording::Operator one) {
    recording_.operators.push_back(std::move(one));
    return {recording_.operators.size() - 1};
  }

  Sources add(Node& node, size_t step) {
    return add({node.kind().toQualString(), step, pattern::sourceLineOf(node), sourcesOf(node.inputs())});
  }

  Sources sourcesOf(at::ArrayRef<Value*> values) {
    Sources all;
    for (const Value* value : values) all.merge(Sources(sources_[value]));
    return all;
  }

  void define(at::ArrayRef<Value*> values, const Sources& sources) {
    for (const Value* value : values) sources_[value] = sources;
  }

  Recording& recording_;
  std::unordered_map<const Value*, Sources> sources_;
};

void reportLeftOut(Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    if (node->kind() == graph::regionKind()) {
      reportLeftOut(*node->g(c10::attr::Subgraph));
    } else if (node->hasAttribute(reasonKey()) && node->blocks().empty() && !isPlumbing(*node)) {
      report(Finding::LeftOut, c10::str(node->kind().toQualString(), ": ", node->s(reasonKey())));
    }
  }
}

}  // namespace

bool leaveOut(Node& node, std::string_view reason) {
  if (Recording::current() != nullptr || isReporting()) node.s_(reasonKey(), std::string(reason));
  return false;
}

void noteNotReached(Node& node) {
  if (Recording::current() != nullptr) node.i_(notReachedKey(), 1);
}

std::optional<size_t> stepOfCall(const Node& node) {
  return node.hasAttribute(stepKey()) ? std::optional<size_t>(node.i(stepKey())) : std::nullopt;
}

void instrumentCalls(Graph& graph) {
  for (Node* node : graph::allNodes(*graph.block())) {
    if (!node->hasAttribute(stepKey())) continue;
    insertTick(*node, node->i(stepKey()), /*interrupts=*/true);
    insertTick(*node->next(), graph::kOuterStep);
  }
}

void instrument(Graph& graph) {
  if (isReporting()) reportLeftOut(graph);
  if (Recording* recording = Recording::current()) Instrumenter(*recording).run(graph);
}

}  // namespace torchgraft::diagnostics
