// Each pass that works on the executor's graph, alone: a few lines of IR in, and what comes out.
#include <torchgraft/rule.h>

#include "csrc/graph/node_kinds.h"
#include "passes/nnc/ask_nnc.h"
#include "passes/nnc/decompose_for_nnc.h"
#include "passes/partition/warn_once.h"
#include "passes/pipeline.h"
#include "passes/profile/profile.h"
#include "passes/rules/registered_rules.h"
#include "passes/workarounds/fallback_graphs.h"
#include "passes/workarounds/fence_loops.h"
#include "test/graph/graphs.h"

namespace torchgraft::testing {
namespace {

using namespace passes;

/// A function of a 2x3 matrix `x`, in which `T` stands for that type.
GraphPtr typedGraph(std::string body) {
  body.insert(0,
              "graph(%x : T, %n : int):\n  %zero : int = prim::Constant[value=0]()\n  %none : NoneType = "
              "prim::Constant()");
  for (size_t at = 0; (at = body.find(": T", at + 1)) != std::string::npos;) {
    if (body[at + 3] != 'e')
      body.replace(at + 2, 1, "Float(2, 3, strides=[3, 1], requires_grad=0, device=cpu)");
  }
  return parseGraph(body);
}

/// As operatorsOf(), with the operators of each region in brackets.
std::string regionsOf(const GraphPtr& graph) {
  graph->lint();
  std::vector<std::string> names;
  for (const torch::jit::Node* node : graph::allNodes(*graph->block())) {
    if (node->kind() == graph::regionKind()) {
      names.push_back('[' + operatorsOf(node->g(c10::attr::Subgraph)) + ']');
    } else if (node->kind() != c10::prim::Constant) {
      names.emplace_back(node->kind().toUnqualString());
    }
  }
  return c10::Join(" ", names);
}

/// `middle` computes `%b` from `%a`.
GraphPtr partitionedAround(const std::string& middle, const config::Config& config = {}) {
  GraphPtr graph = typedGraph("\n  %a : T = aten::neg(%x)\n  %b : T = " + middle +
                              "\n  %c : T = aten::exp(%b)\n  return (%c)");
  Partitioner(config, [](const GraphPtr&) {}).formRegions(*graph);
  return graph;
}

TEST(Partition, AnOperatorThatIsNotCompiledJoinsTheRegionAroundIt) {
  EXPECT_EQ(regionsOf(partitionedAround("aten::cumprod(%a, %zero, %none)")), "[neg cumprod exp]");
}

TEST(Partition, OneThatCouldBeToldFromACallCutsTheRegion) {
  EXPECT_EQ(regionsOf(partitionedAround("aten::rand_like(%a, %none, %none, %none, %none, %none)")),
            "[neg] rand_like [exp]");
  EXPECT_EQ(regionsOf(partitionedAround("aten::digamma_(%x)")), "[neg] digamma_ [exp]");
  EXPECT_EQ(regionsOf(partitionedAround("aten::conj(%a)")), "[neg] conj [exp]");
}

TEST(Partition, SoDoesOneWhoseOptionMayChange) {
  EXPECT_EQ(regionsOf(partitionedAround("aten::cumprod(%a, %n, %none)")), "[neg] cumprod [exp]");
}

TEST(Partition, CallsAtTheEdgesStayOutside) {
  const GraphPtr graph = typedGraph(R"(
  %a : T = aten::erfinv(%x)
  %b : T = aten::neg(%a)
  %c : T = aten::lgamma(%b)
  return (%c))");
  Partitioner({}, [](const GraphPtr&) {}).formRegions(*graph);
  EXPECT_EQ(regionsOf(graph), "erfinv [neg] lgamma");
}

TEST(Partition, ARegionCanBeSplitAtItsCalls) {
  const config::Config config;
  const GraphPtr graph = partitionedAround("aten::cumprod(%a, %zero, %none)");
  EXPECT_EQ(
      regionsOf(splitRegion(*graph->outputs()[0]->node()->g(c10::attr::Subgraph), SplitAt::Calls, config)),
      "[neg] cumprod [exp]");
}

TEST(Profile, TypesMoveFromTheProfileOntoTheValues) {
  const GraphPtr graph = parseGraph(R"(graph(%x : Tensor):
  %a : Tensor = aten::neg(%x)
  %seen : Tensor = prim::profile[profiled_type=Float(2, strides=[1], requires_grad=0, device=cpu)](%a)
  %b : Tensor = aten::exp(%seen)
  return (%b))");
  adoptProfiledTypes(graph);
  EXPECT_EQ(operatorsOf(graph), "neg exp");
  EXPECT_TRUE(graph->outputs()[0]->node()->input()->isCompleteTensor());
}

TEST(Profile, AnUndefinedTensorGetsATypeThatSchemasAccept) {
  const GraphPtr graph = typedGraph("\n  %y : Tensor = aten::neg(%x)\n  return (%y)");
  torch::jit::Value* x = graph->inputs()[0]->setType(c10::TensorType::get()->withUndefined());
  EXPECT_FALSE(x->type()->isSubtypeOf(*c10::TensorType::get())) << "PyTorch no longer has this fault";
  adoptProfiledTypes(graph);
  EXPECT_TRUE(x->type()->isSubtypeOf(*c10::TensorType::get()));
}

TEST(RegisteredRules, OnlyOneThatReadsTypesNeedsAGuard) {
  const auto rewritten = [](const Rule& rule) {
    const GraphPtr graph = typedGraph("\n  %y : T = aten::neg(%x)\n  return (%y)");
    registerRule(rule);
    applyRegisteredRules(graph);
    unregisterRule(rule.name());
    return operatorsOf(graph);
  };
  EXPECT_EQ(rewritten({"r", "neg(a)", "mul(a, -1)"}), "mul");
  EXPECT_TRUE(rewritten(Rule("r", "neg(a)").when(isFloating("a"), "mul(a, -1)"))
                  .starts_with("Guard If mul FallbackGraph"));
}

TEST(Nnc, GetsNeitherSizesNorBailOuts) {
  const GraphPtr graph = typedGraph(R"(
  %row : int[] = prim::Constant[value=[3]]()
  %eps : float = prim::Constant[value=0.1]()
  %no : bool = prim::Constant[value=0]()
  %y : T = aten::layer_norm(%x, %row, %none, %none, %eps, %no)
  return (%y))");
  decomposeForNnc(graph, {});
  EXPECT_EQ(operatorsOf(graph), "to sum div to sub pow sum div add rsqrt mul");
}

TEST(Nnc, SeesNoTypesOnTheCpu) {
  const GraphPtr graph = typedGraph("\n  %y : T = aten::neg(%x)\n  return (%y)");
  hideCpuTensorsFromNnc(*graph);
  EXPECT_FALSE(graph->outputs()[0]->isCompleteTensor());
}

constexpr const char* kWarningInALoop = R"(
  %yes : bool = prim::Constant[value=1]()
  %y : T = prim::Loop(%n, %yes, %x)
    block0(%i : int, %before : T):
      %a : T = aten::neg(%before)
      %rank : int = aten::dim(%a)
      %isScalar : bool = aten::eq(%rank, %zero)
      %b : T = prim::If(%isScalar)
        block0():
          %text : str = prim::Constant[value="careful"]()
          %nothing : NoneType = test::warn(%text, %zero)
          -> (%a)
        block1():
          -> (%a)
      %goesOn : bool = aten::Bool(%b)
      -> (%goesOn, %b)
  return (%y))";

/// The parser takes no node without results.
GraphPtr warningInALoop() {
  GraphPtr graph = typedGraph(kWarningInALoop);
  for (torch::jit::Node* node : graph::allNodes(*graph->block())) {
    if (node->kind() != c10::Symbol::fromQualString("test::warn")) continue;
    graph->create(c10::aten::warn, node->inputs(), 0)->i_(c10::attr::warn_id, 0)->insertBefore(node);
    node->destroy();
  }
  return graph;
}

TEST(WarnOnce, OnlyAWarningInARegionNeedsAList) {
  const GraphPtr graph = warningInALoop();
  warnOncePerCall(*graph);
  EXPECT_EQ(regionsOf(graph), "Loop neg dim eq If warn Bool");
  Partitioner({}, [](const GraphPtr&) {}).formRegions(*graph);
  warnOncePerCall(*graph);
  EXPECT_EQ(regionsOf(graph), "ListConstruct Loop [neg dim eq If __contains__ If append warn] Bool");
}

TEST(FenceLoops, AFenceFollowsTheLoopAndNotTheBranch) {
  const GraphPtr graph = warningInALoop();
  fenceLoops(*graph);
  EXPECT_EQ(operatorsOf(graph), "Loop neg dim eq If warn Bool Fence");
}

TEST(BypassFallbacks, ACallThatWantsGradientsGetsTheNodesAsTheyWere) {
  const GraphPtr graph = typedGraph("\n  %y : T = aten::neg(%x)\n  return (%y)");
  registerRule(Rule("r", "neg(a)").when(isFloating("a"), "mul(a, -1)"));
  applyRegisteredRules(graph);
  unregisterRule("r");
  bypassFallbacksForGradients(*graph);
  EXPECT_EQ(operatorsOf(graph), "Guard If mul WantsGradient If neg FallbackGraph");
}

}  // namespace
}  // namespace torchgraft::testing
