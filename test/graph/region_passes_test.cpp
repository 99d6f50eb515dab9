// Each pass that works on a region, alone: a few lines of IR in, and what comes out.
#include <ATen/ops/ones.h>

#include "csrc/graph/spec.h"
#include "csrc/ops/aten_call.h"
#include "passes/region/decompose.h"
#include "passes/region/inputs.h"
#include "passes/region/lower.h"
#include "passes/region/merge_siblings.h"
#include "passes/region/remove_in_place.h"
#include "passes/region/split_views.h"
#include "test/graph/graphs.h"

namespace torchgraft::testing {
namespace {

using namespace passes;

class RegionPass : public ::testing::Test {
 protected:
  /// Specializes a function of `x` for a 2x3 matrix.
  const GraphPtr& specialize(const std::string& body) {
    graph = parseGraph(
        "graph(%x : Tensor):\n  %zero : int = prim::Constant[value=0]()\n  %none : NoneType = "
        "prim::Constant()" +
        body);
    for (torch::jit::Node* node : graph->nodes())
      ops::markAtenCall(*node, node->kind() == c10::aten::cumprod);
    bindInputs(*graph, {at::ones({2, 3})}, tracker);
    specialization = evaluatePartially(*graph, tracker);
    return graph;
  }

  std::string lowered() {
    const auto results =
        c10::fmap(graph->outputs(), [](const torch::jit::Value* output) { return graph::specOf(output); });
    const ops::Lowered result = lower(*graph, results, tracker, {});
    verify(result.program);
    return c10::str('\n', result.program);
  }

  GraphPtr graph;
  symbolic::SizeTracker tracker;
  Specialization specialization;
};

constexpr const char* kBranchOnRank = R"(
  %rank : int = aten::dim(%x)
  %isScalar : bool = aten::eq(%rank, %zero)
  %y : Tensor = prim::If(%isScalar)
    block0():
      %a : Tensor = aten::neg(%x)
      -> (%a)
    block1():
      %b : Tensor = aten::t(%x)
      -> (%b)
  return (%y))";

TEST_F(RegionPass, SpecializeDecidesBranchesAndTypesValues) {
  EXPECT_EQ(operatorsOf(specialize(kBranchOnRank)), "t");
  EXPECT_EQ(graph::specOf(graph->outputs()[0]).strides, (std::vector<int64_t>{1, 3}));
}

TEST_F(RegionPass, SpecializeRefusesAnOperatorWithNoShapeFunction) {
  EXPECT_EQ(errorOf<Unsupported>([&] { specialize("\n  %y : Tensor = aten::nonzero(%x)\n  return (%y)"); }),
            "aten::nonzero has no shape function");
}

TEST_F(RegionPass, RemoveInPlaceRenamesAndCountsTheWrites) {
  specialize(R"(
  %y : Tensor = aten::neg(%x)
  %z : Tensor = aten::relu_(%y)
  return (%y))");
  const Writes writes = removeInPlace(*graph, specialization);
  EXPECT_EQ(operatorsOf(graph), "neg relu");
  EXPECT_EQ(writes.counts.at(graph->outputs()[0]), 1);
}

TEST_F(RegionPass, RemoveInPlaceMakesAViewAgainAfterAWrite) {
  specialize(R"(
  %y : Tensor = aten::neg(%x)
  %view : Tensor = aten::t(%y)
  %z : Tensor = aten::relu_(%y)
  return (%view))");
  removeInPlace(*graph, specialization);
  EXPECT_EQ(graph->outputs()[0]->node()->input()->node()->kind(), c10::aten::relu);
}

TEST_F(RegionPass, RemoveInPlaceLeavesAWriteToAnInputForTheEnd) {
  specialize(R"(
  %row : Tensor = aten::select(%x, %zero, %zero)
  %z : Tensor = aten::relu_(%row)
  return (%x))");
  const Writes writes = removeInPlace(*graph, specialization);
  EXPECT_EQ(graph->outputs()[0], graph->inputs()[0]);
  ASSERT_EQ(writes.commits.size(), 2);
  EXPECT_EQ(writes.commits[0]->node()->kind(), c10::aten::select);
  EXPECT_EQ(writes.commits[1]->node()->kind(), c10::aten::relu);
}

TEST_F(RegionPass, SplitOffViewsLeavesReturnedViewsToAten) {
  specialize(R"(
  %y : Tensor = aten::neg(%x)
  %view : Tensor = aten::t(%y)
  return (%view, %y))");
  EXPECT_EQ(operatorsOf(splitOffViews(*graph, specialization, tracker).graph), "t");
  ASSERT_EQ(graph->outputs().size(), 1);
  EXPECT_EQ(graph->outputs()[0]->node()->kind(), c10::aten::neg);
}

TEST_F(RegionPass, MergeSiblingsMakesOneProductOfSmallLayersOnly) {
  graph = parseGraph(R"(graph(%x : Tensor, %v : Tensor, %w : Tensor):
  %none : NoneType = prim::Constant()
  %a : Tensor = aten::linear(%x, %v, %none)
  %b : Tensor = aten::linear(%x, %w, %none)
  return (%a, %b))");
  for (const size_t weight : {1, 2}) graph::replaceWithConstant(graph->inputs()[weight], at::ones({4, 3}));
  bindInputs(*graph, {at::ones({2, 3}), at::ones({1}), at::ones({1})}, tracker);
  evaluatePartially(*graph, tracker);
  EXPECT_TRUE(mergeSiblings(graph, /*maxWeights=*/23).empty());
  EXPECT_EQ(operatorsOf(graph), "linear linear");
  EXPECT_EQ(mergeSiblings(graph, /*maxWeights=*/24).size(), 2);
  EXPECT_EQ(operatorsOf(graph), "linear narrow narrow");
}

TEST_F(RegionPass, DecomposeGoesOnUntilOnlyPrimitivesAreLeft) {
  decomposeForLowering(specialize("\n  %y : Tensor = aten::hardswish(%x)\n  return (%y)"), tracker);
  EXPECT_EQ(operatorsOf(graph), "add clamp mul mul");
}

TEST_F(RegionPass, DecomposeLeavesACallToAten) {
  specialize("\n  %y : Tensor = aten::silu(%x)\n  return (%y)");
  ops::markAtenCall(*graph->outputs()[0]->node(), true);
  decomposeForLowering(graph, tracker);
  EXPECT_EQ(operatorsOf(graph), "silu");
}

TEST_F(RegionPass, LowerTurnsViewsIntoIndices) {
  specialize(R"(
  %view : Tensor = aten::t(%x)
  %y : Tensor = aten::exp(%view)
  return (%y))");
  EXPECT_EQ(lowered(), R"(
%0: f32[2, 3] = argument
%1: f32[3, 2] = view %0 at (i1, i0)
%2: f32[3, 2] = exp %1 with strides [1, 3]
return %2
)");
}

TEST_F(RegionPass, LowerKeepsACallAsOneNode) {
  specialize(R"(
  %sums : Tensor = aten::cumprod(%x, %zero, %none)
  %y : Tensor = aten::neg(%sums)
  return (%y))");
  EXPECT_EQ(lowered(), R"(
%0: f32[2, 3] = argument
%1 = call0 %0
%2: f32[2, 3] = result of %1
%3: f32[2, 3] = neg %2
return %3
)");
}

}  // namespace
}  // namespace torchgraft::testing
