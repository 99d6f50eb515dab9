// Every pass, in the order in which it runs.
#pragma once

#include "csrc/config/config.h"
#include "csrc/cpu/llvm/jit.h"
#include "csrc/cpu/loops/executable.h"
#include "csrc/graph/modes.h"
#include "csrc/ops/lowering.h"
#include "passes/region/split_views.h"

namespace torchgraft::passes {

/// For each node that PyTorch asks about, as it instruments the graph that it will profile.
void prepareForProfiling(torch::jit::Node& node, const config::Config& config);

/// These two run on the executor's profiled graph, just before PyTorch's fuser. The first applies the
/// registered rules, which may call into Python.
void rewriteProfiledGraph(const std::shared_ptr<torch::jit::Graph>& graph, const config::Config& config);
void partitionGraph(const std::shared_ptr<torch::jit::Graph>& graph, const config::Config& config);
/// After the fuser.
void finishGraph(torch::jit::Graph& graph, const config::Config& config);

enum class SplitAt : uint8_t {
  Calls,         ///< To ATen, and whatever else a plan can refuse.
  NoDerivative,  ///< Also at operators that have no compiled one.
  Observed,      ///< Only at the tensors whose gradients someone may ask for.
  PinnedValues,  ///< Also wherever a plan would have to assume the value of a size or a number.
};

/// A region's nodes as a graph for the interpreter, with smaller regions in it.
std::shared_ptr<torch::jit::Graph> splitRegion(torch::jit::Graph& region, SplitAt where,
                                               const config::Config& config);

/// A copy of a region's graph with the types and constants of one call. It holds none of the call's tensors.
struct RegionExample {
  std::shared_ptr<torch::jit::Graph> graph;
  symbolic::SizeTracker tracker = symbolic::SizeTracker();
  graph::Modes modes = graph::Modes::real();
  std::set<size_t> packedInputs = {};
  const ops::GradientRequest* request = nullptr;
};

RegionExample makeExample(torch::jit::Graph& region, at::ArrayRef<c10::IValue> inputs,
                          symbolic::SizeTracker tracker);

/// A region as a tensor program, for the calls that `guard` admits.
struct LoweredRegion {
  ops::Lowered lowered;
  OutputGraph outputs;
  symbolic::SizeGuard guard;
  bool isExampleTooSmall = false;           ///< With a larger one, the guard would admit more.
  std::vector<at::Tensor> foldedConstants;  ///< Those whose contents a rule may have read.
};

/// Throws Unsupported or ModesChanged.
LoweredRegion lowerRegion(RegionExample example, const config::Config& config);

/// ATen's own operators, for the example alone. It returns a plan's results, and changes no attribute or
/// dict. Throws as lowerRegion() does.
std::shared_ptr<torch::jit::Graph> referenceGraph(RegionExample example);

struct CompiledProgram {
  cpu::Executable executable;  ///< Without its functions, which have become `code`.
  cpu::MachineCode code;
};

CompiledProgram compileProgram(const tensor::Program& program, const config::Config& config);

}  // namespace torchgraft::passes
