#include "passes/region/decompose.h"

#include <torchgraft/decompose.h>

#include <mutex>

#include "csrc/graph/edit.h"
#include "csrc/graph/quantized.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "csrc/pattern/facts.h"
#include "passes/region/specialize.h"

namespace torchgraft {
namespace passes {
namespace {

using torch::jit::Graph;
using torch::jit::Node;

/// It goes by the operator's name, as in "softmax".
Rule ruleOf(const std::shared_ptr<const ops::OpDef>& definition, const c10::FunctionSchema& schema) {
  const auto target = [definition](const Match& match) -> std::optional<Pattern> {
    const Node& node = *match.root->node();
    if (ops::overloadName(node) != definition->overload || graph::touchesQuantized(node)) return std::nullopt;
    try {
      const ops::Decomposition in(node);
      const ops::Expr y = definition->decomposition(in);
      return (definition->slope ? ops::withSlope(y, in[0], definition->slope(in)) : y).pattern();
    } catch (const Unsupported&) {
      return std::nullopt;
    }
  };
  return Rule(schema.name().substr(schema.name().rfind(':') + 1), ops::Decomposition::patternOf(schema))
      .computedBy(target);
}

struct Registry {
  Registry() {
    std::vector<Rule> all;
    for (const auto& definition : ops::allDefinitions()) {
      if (const auto op = definition->decomposition ? ops::findOverload(definition->overload) : nullptr)
        all.push_back(ruleOf(definition, op->schema()));
    }
    rules = std::make_shared<const std::vector<Rule>>(std::move(all));
  }

  std::mutex mutex;
  std::shared_ptr<const std::vector<Rule>> rules;
  std::unordered_set<std::string> registered;
};

Registry& registry() {
  static Registry& instance = *new Registry;  // Other threads may compile during exit.
  return instance;
}

bool isRegistered(const Rule& rule) {
  const std::scoped_lock lock(registry().mutex);
  return registry().registered.contains(rule.name());
}

bool mayHaveRoot(const Rule& rule, const Node& node) {
  const auto& kinds = rule.pattern().node().facts().rootKinds;
  return !kinds || std::ranges::count(*kinds, node.kind()) > 0;
}

}  // namespace

std::shared_ptr<const std::vector<Rule>> decompositions() {
  const std::scoped_lock lock(registry().mutex);
  return registry().rules;
}

bool hasDecomposition(const Node& node) {
  return std::ranges::any_of(*decompositions(), [&](const Rule& rule) { return mayHaveRoot(rule, node); });
}

/// The built-in rules hold for all sizes. A registered one may test a size, or match one as a literal.
std::vector<at::Tensor> decomposeForLowering(const std::shared_ptr<Graph>& graph,
                                             symbolic::SizeTracker& tracker) {
  const auto rules = decompositions();
  const auto mayReadTypes = [&](const Rule& rule) {
    return rule.readsTypes() && isRegistered(rule) &&
           std::any_of(graph->nodes().begin(), graph->nodes().end(),
                       [&](const Node* node) { return mayHaveRoot(rule, *node); });
  };
  if (std::ranges::any_of(*rules, mayReadTypes)) tracker.guardAllValues();
  std::vector<at::Tensor> read;
  const auto guardOperandValues = [&](const Rule& rule, const Match& match, at::ArrayRef<Node*>) {
    if (!isRegistered(rule)) return;
    for (const Node* node : match.nodes) tracker.guardOperandValues(*node);
    std::ranges::move(graph::constantOperands(match.nodes), std::back_inserter(read));
  };
  const auto isNoCall = [](const Match& match) {
    return std::ranges::none_of(match.nodes, [](const Node* node) { return ops::isAtenCall(*node); });
  };
  rewrite::applyRules(graph, *rules,
                      {.keepStrides = false, .accepts = isNoCall, .observe = guardOperandValues});
  foldSizes(graph::allNodes(*graph->block()), tracker);
  return read;
}

}  // namespace passes

void registerDecomposition(Rule rule) {
  const std::scoped_lock lock(passes::registry().mutex);
  std::vector<Rule> rules = *passes::registry().rules;
  std::erase_if(rules, [&](const Rule& other) { return other.name() == rule.name(); });
  passes::registry().registered.insert(rule.name());
  rules.insert(rules.begin(), std::move(rule));
  passes::registry().rules = std::make_shared<const std::vector<Rule>>(std::move(rules));
}

}  // namespace torchgraft
