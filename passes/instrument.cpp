#include "passes/instrument.h"

#include "csrc/pattern/origin.h"
#include "passes/bookkeeping.h"
#include "passes/recording.h"
#include "passes/symbols.h"

namespace torchgraft::passes {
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

bool givesTensors(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* output) { return holdsTensors(output->type()); });
}

/// As `is_grad_enabled()`.
bool readsOnlyAFlag(const Node& node) {
  return node.kind().is_aten() && node.inputs().empty();
}

/// Only finds the values that other nodes compute on.
bool isPlumbing(const Node& node) {
  return node.kind() == prim::Constant || node.kind() == prim::GetAttr || readsOnlyAFlag(node) ||
         node.kind() == wantsGradientKind() ||
         (isBookkeeping(node) && !(makesNumberOfTensor(node) && node.hasAttribute(reasonKey())));
}

class Instrumenter {
 public:
  explicit Instrumenter(Recording& recording) : recording_(recording) {}

  void run(Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (holdsTensors(input->type()) && input->hasUses())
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
        if (node->kind() != prim::Constant && std::exchange(isTiming, false)) insertTick(*node, kNoStep);
        define(node->outputs(), sourcesOf(node->inputs()));
      } else {
        timeStep(*node);
        isTiming = true;
      }
    }
    if (isTiming) insertTick(*block.return_node(), kNoStep);
  }

  void timeStep(Node& node) {
    const size_t step = recording_.steps.size();
    recording_.steps.push_back({node.kind().toQualString(), pattern::sourceLineOf(node),
                                node.hasAttribute(reasonKey()) ? node.s(reasonKey()) : ""});
    insertTick(node, static_cast<int64_t>(step));
    if (node.kind() == regionKind()) return describeRegion(node, step);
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
      Sources results = isOperator ? add(*node, step) : sourcesOf(node->inputs());
      for (Block* inner : node->blocks()) {
        describeBlock(*inner, step);
        results.merge(sourcesOf(inner->outputs()));
      }
      // Sizes would tie every operator to every other.
      if (givesTensors(*node)) define(node->outputs(), results);
    }
  }

  static void insertTick(Node& before, int64_t step) {
    before.owningGraph()->create(tickKind(), 0)->i_(c10::attr::index, step)->insertBefore(&before);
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

}  // namespace

bool leaveOut(Node& node, std::string_view reason) {
  if (Recording::current() != nullptr) node.s_(reasonKey(), std::string(reason));
  return false;
}

void noteNotReached(Node& node) {
  if (Recording::current() != nullptr) node.i_(notReachedKey(), 1);
}

void recordGraph(std::string_view pass, const Graph& graph) {
  Recording* recording = Recording::current();
  if (recording != nullptr && recording->wants("graphs"))
    recording->addListing(std::string(pass), graph.toString());
}

void instrument(Graph& graph) {
  if (Recording* recording = Recording::current()) Instrumenter(*recording).run(graph);
}

}  // namespace torchgraft::passes
