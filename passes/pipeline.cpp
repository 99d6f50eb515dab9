#include "passes/pipeline.h"

#include "csrc/shape/spec.h"
#include "passes/decompose.h"
#include "passes/inputs.h"
#include "passes/instrument.h"
#include "passes/merge_siblings.h"
#include "passes/partition.h"
#include "passes/prepare_for_nnc.h"
#include "passes/profile.h"
#include "passes/registered_rules.h"
#include "passes/remove_in_place.h"
#include "passes/shield_from_nnc.h"
#include "passes/specialize.h"
#include "passes/split_views.h"

namespace torchgraft::passes {

using torch::jit::Graph;

void runBeforeFuser(const std::shared_ptr<Graph>& graph, bool formsRegions, bool feedsNnc) {
  adoptProfiledTypes(graph);
  recordGraph("after profiling", *graph);
  applyRegisteredRules(graph);
  recordGraph("after registered rules", *graph);
  if (formsRegions) formRegions(graph);
  if (feedsNnc) {
    hideRedundantOperators(*graph);
    prepareForNnc(graph);
    shieldFromNnc(*graph);
  }
  recordGraph("after partition", *graph);
}

Draft makeDraft(Graph& region, at::ArrayRef<c10::IValue> inputs, SizeTracker tracker) {
  Draft draft{region.copy(), std::move(tracker)};
  bindInputs(*draft.graph, inputs, draft.tracker);
  return draft;
}

SpecializedRegion specializeRegion(Draft draft, const Observer& observe) {
  auto& [graph, tracker] = draft;
  const Specialization specialization = evaluatePartially(*graph, tracker);
  if (observe) observe("specialize", *graph);
  removeInPlace(*graph);
  Finish finish = splitOffViews(*graph, specialization, tracker);
  // The original operators decide the layout of the results. After this, no one can see a stride.
  const auto results =
      c10::fmap(graph->outputs(), [](const torch::jit::Value* output) { return shape::specOf(output); });
  mergeSiblings(graph);
  decomposeForLowering(graph, tracker);
  if (observe) observe("decompose", *graph);
  Lowered lowered = lower(*graph, results, tracker);
  for (kernel::Size& number : finish.numbers) number = tracker.resolve(number);
  return {std::move(lowered), std::move(finish), tracker.guard()};
}

}  // namespace torchgraft::passes
