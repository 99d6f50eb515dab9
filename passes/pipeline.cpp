#include "passes/pipeline.h"

#include "csrc/cpu/loops/emit_loops.h"
#include "csrc/cpu/schedule/chain.h"
#include "csrc/cpu/schedule/elide_copies.h"
#include "csrc/cpu/schedule/fuse.h"
#include "csrc/cpu/schedule/lift_subnormals.h"
#include "csrc/cpu/schedule/merge_epilogues.h"
#include "csrc/cpu/schedule/stage_operands.h"
#include "csrc/diagnostics/instrument.h"
#include "csrc/diagnostics/pass_log.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/node_kinds.h"
#include "csrc/graph/spec.h"
#include "csrc/ops/registry.h"
#include "passes/nnc/ask_nnc.h"
#include "passes/nnc/prepare_for_nnc.h"
#include "passes/partition/loops.h"
#include "passes/partition/partition.h"
#include "passes/partition/prepare_quantized.h"
#include "passes/partition/unpack_weights.h"
#include "passes/partition/warn_once.h"
#include "passes/profile/hide_gradients.h"
#include "passes/profile/profile.h"
#include "passes/profile/side_profile.h"
#include "passes/region/decompose.h"
#include "passes/region/inputs.h"
#include "passes/region/lower.h"
#include "passes/region/merge_siblings.h"
#include "passes/region/remove_in_place.h"
#include "passes/region/widen.h"
#include "passes/rules/registered_rules.h"
#include "passes/workarounds/fallback_graphs.h"
#include "passes/workarounds/fence_loops.h"
#include "passes/workarounds/fuser_flags.h"

namespace torchgraft::passes {
namespace {

using config::Config;
using diagnostics::PassLog;
using torch::jit::Graph;
using torch::jit::Value;

LoweredRegion lowerRegion(RegionExample example, const cpu::MachineModel& machine, PassLog& log) {
  auto& [graph, tracker, modes, packedInputs, request] = example;
  const graph::AssumedModes assumed(modes);

  Specialization specialization = evaluatePartially(*graph, tracker);
  log.after("specialize", *graph);
  Writes writes = removeInPlace(*graph, specialization);
  log.after("remove in-place", *graph);
  OutputGraph outputs = splitOffViews(*graph, specialization, tracker);
  log.after("split off views", *graph);

  // The original operators decide the layout of the results. After this, no one can see a stride.
  const auto results = c10::fmap(graph->outputs(), [](const Value* output) { return graph::specOf(output); });
  const auto versions =
      c10::fmap(graph->outputs(), [&](const Value* output) { return writes.counts[output]; });
  for (Value* value : writes.commits) graph->registerOutput(value);
  std::erase_if(packedInputs, [&](size_t input) { return writes.counts[graph->inputs()[input]] != 0; });
  std::vector<at::Tensor> folded = mergeSiblings(graph, machine.lowering.maxMergedWeights);
  log.after("merge siblings", *graph);
  widenFloats(*graph, machine);
  log.after("widen floats", *graph);
  std::ranges::move(decomposeForLowering(graph, tracker), std::back_inserter(folded));
  log.after("decompose", *graph);
  ops::Lowered lowered = lower(*graph, results, tracker, machine, packedInputs, request);
  log.show("program", "after lower", lowered.program);
  if (lowered.backward) log.show("program", "backward", lowered.backward->program);

  for (size_t i = 0; i < versions.size(); ++i) lowered.results[i].version = tracker.resolve(versions[i]);
  for (const Value* input : graph->inputs()) {
    if (writes.counts[input] != 0) lowered.writes[input->offset()] = tracker.resolve(writes.counts[input]);
  }
  for (tensor::Size& number : outputs.numbers) number = tracker.resolve(number);
  return {std::move(lowered), std::move(outputs), tracker.guard(), tracker.isExampleTooSmall(),
          std::move(folded)};
}

cpu::Executable scheduleProgram(const tensor::Program& program, const cpu::MachineModel& machine,
                                PassLog& log) {
  cpu::Schedule schedule = cpu::fuse(program, machine);
  log.show("schedule", "after fuse", schedule);
  cpu::elideCopies(schedule);
  log.show("schedule", "after elide copies", schedule);
  cpu::mergeEpilogues(schedule, machine);
  log.show("schedule", "after merge epilogues", schedule);
  cpu::liftSubnormals(schedule);
  log.show("schedule", "after lift subnormals", schedule);
  cpu::stageStridedOperands(schedule, machine);
  log.show("schedule", "after stage operands", schedule);
  cpu::formChains(schedule, machine);
  log.show("schedule", "after chain", schedule);
  cpu::Executable executable = cpu::emitLoops(std::move(schedule), machine);
  log.show("loops", "loops", executable);
  return executable;
}

Partitioner partitionerFor(const Config& config) {
  return {config, [&config](const std::shared_ptr<Graph>& alone) {
            PassLog silent(nullptr);
            lowerRegion({alone}, config.machine, silent);
          }};
}

}  // namespace

void prepareForProfiling(torch::jit::Node& node, const Config& config) {
  Graph& graph = *node.owningGraph();
  // PyTorch's fuser relies on the profile, and regions do not.
  const bool formsRegions = cpu::isAvailable() && config.fuser != Fuser::Nnc && !torch::jit::canFuseOnCPU();
  if (formsRegions && graph.nodes().front()->kind() != graph::hideGradientsKind()) {
    keepLoopsRolled(graph);
    requestHiddenGradients(graph);
  }
  addSideProfile(node, /*hidesGradients=*/formsRegions);
}

void rewriteProfiledGraph(const std::shared_ptr<Graph>& graph, const Config& config) {
  PassLog log(&config);
  adoptProfiledTypes(graph);
  releaseLoops(*graph);
  eraseHidingNodes(*graph);
  log.after("profiling", *graph);
  applyRegisteredRules(graph);
  log.after("registered rules", *graph);
}

void partitionGraph(const std::shared_ptr<Graph>& graph, const Config& config) {
  PassLog log(&config, *graph);
  if (cpu::isAvailable() && config.fuser != Fuser::Nnc) {
    unpackWeightLists(*graph);
    log.after("unpack weights", *graph);
    prepareQuantized(*graph);
    log.after("prepare quantized", *graph);
    unpackCarriedTuples(*graph);
    log.after("unpack carried tuples", *graph);
    partitionerFor(config).formRegions(*graph);
  }
  log.after("partition", *graph);
  if (config.fuser != Fuser::Region) prepareForNnc(graph, config);
  log.after("prepare for nnc", *graph);
  if (!cpu::isAvailable() || !torch::jit::canFuseOnCPU()) return;
  if (config.fuser == Fuser::Nnc) partitionerFor(config).formRegionsOf(*graph, groupedByNnc(*graph));
  hideCpuTensorsFromNnc(*graph);
  log.after("partition as nnc would", *graph);
}

void finishGraph(Graph& graph, const Config& config) {
  PassLog log(&config, graph);
  if (cpu::isAvailable()) adoptNncGroups(graph, partitionerFor(config));
  log.after("adopt nnc groups", graph);
  bypassFallbacksForGradients(graph);
  log.after("bypass fallbacks", graph);
  // Before the rest, so that no recording lists the nodes which those add.
  diagnostics::instrument(graph);
  log.skipTo(graph);
  warnOncePerCall(graph);
  log.after("warn once", graph);
  fenceLoops(graph);
  log.after("fence loops", graph);
}

std::shared_ptr<Graph> splitRegion(Graph& region, SplitAt where, const Config& config) {
  std::shared_ptr<Graph> graph = region.copy();
  const Partitioner partitioner = partitionerFor(config);
  switch (where) {
    case SplitAt::Calls: partitioner.formRegionsBetweenCalls(*graph); break;
    case SplitAt::NoDerivative: partitioner.formDifferentiableRegions(*graph); break;
    case SplitAt::Observed: partitioner.formRegionsBetweenObserved(*graph); break;
    case SplitAt::PinnedValues: partitioner.formGeneralRegions(*graph); break;
  }
  eraseTensorTypes(*graph);
  PassLog(&config).after("split", *graph);
  diagnostics::instrumentCalls(*graph);
  warnOncePerCall(*graph);
  fenceLoops(*graph);
  return graph;
}

RegionExample makeExample(Graph& region, at::ArrayRef<c10::IValue> inputs, symbolic::SizeTracker tracker) {
  RegionExample example{region.copy(), std::move(tracker)};
  bindInputs(*example.graph, inputs, example.tracker);
  return example;
}

LoweredRegion lowerRegion(RegionExample example, const Config& config) {
  PassLog log(&config);
  return lowerRegion(std::move(example), config.machine, log);
}

std::shared_ptr<Graph> referenceGraph(RegionExample example) {
  const graph::AssumedModes assumed(example.modes);
  Graph& graph = *example.graph;
  const Specialization specialization = evaluatePartially(graph, example.tracker);
  for (torch::jit::Node* node : graph.nodes()) {
    if (ops::outOfPlaceKind(*node)) node->output()->replaceAllUsesWith(node->input(0));
  }
  splitOffViews(graph, specialization, example.tracker);
  eraseTensorTypes(graph);
  return example.graph;
}

CompiledProgram compileProgram(const tensor::Program& program, const Config& config) {
  PassLog log(&config);
  cpu::Executable executable = scheduleProgram(program, config.machine, log);
  log.list("assembly", "assembly", [&] { return cpu::assembly(executable.functions, config.machine); });
  cpu::MachineCode code =
      cpu::compile(std::exchange(executable.functions, {}), config.machine, config.diskCache.get());
  return {std::move(executable), std::move(code)};
}

}  // namespace torchgraft::passes
