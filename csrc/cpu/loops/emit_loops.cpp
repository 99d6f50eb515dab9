#include "csrc/cpu/loops/emit_loops.h"

#include <algorithm>

#include "csrc/cpu/loops/gemm.h"
#include "csrc/cpu/loops/ordered.h"
#include "csrc/cpu/loops/pointwise.h"

namespace torchgraft::cpu {
namespace {

class Emitter {
 public:
  explicit Emitter(const MachineModel& machine) : machine_(machine) {}

  Executable emit(Schedule schedule) && {
    result_.buffers = std::move(schedule.buffers);
    for (const int buffer : schedule.arguments) addSlot(buffer);
    for (const int buffer : schedule.results) result_.results.push_back(addSlot(buffer));
    for (Schedule::Item& item : schedule.items)
      result_.steps.push_back(std::visit([&](auto& one) { return stepOf(std::move(one)); }, item));
    for (int buffer = 0; buffer < std::ssize(result_.buffers); ++buffer) {
      if (result_.buffers[buffer].storage == Storage::CallResult) addSlot(buffer);
    }
    return std::move(result_);
  }

 private:
  int addSlot(int buffer) { return result_.slots.emplace(buffer, result_.slots.size()).first->first; }

  LoopNest loopsOf(Kernel kernel, const PackFrozen& packFrozen) const {
    kernel.mergeAxes();
    if (kernel.product) return gemmLoops(std::move(kernel), machine_, packFrozen);
    if (kernel.scan) return scanLoops(kernel, machine_);
    if (kernel.scatter) return scatterLoops(std::move(kernel), machine_);
    return pointwiseLoops(std::move(kernel), machine_);
  }

  Step stepOf(Kernel kernel) {
    std::set<int> reads = result_.buffers.ownersOf(kernel.buffersRead());
    std::set<int> writes = result_.buffers.ownersOf(kernel.buffersWritten());
    const auto packFrozen = [&](int source, Packing packing) {
      packing.filters = result_.buffers[source].filters;
      result_.weights.push_back({result_.slots.at(source), packing});
      return *reads.insert(addSlot(result_.buffers.add({.storage = Storage::Input}))).first;
    };
    LoopNest nest = loopsOf(std::move(kernel), packFrozen);
    // A weight that was packed may no longer be read itself.
    const std::set<int> used =
        result_.buffers.ownersOf({nest.invocation.buffers.begin(), nest.invocation.buffers.end()});
    std::erase_if(reads, [&](int buffer) { return !used.contains(buffer); });
    if (std::ranges::any_of(reads, [&](int buffer) { return result_.buffers[buffer].filters.has_value(); }))
      throw std::logic_error("transformed filters are read, but not packed");

    result_.workspaceBytes = std::max(result_.workspaceBytes, nest.function.workspaceBytes);
    const auto [entry, isNew] = distinct_.try_emplace(nest.function, distinct_.size());
    if (isNew) result_.functions.push_back(std::move(nest.function));
    return {KernelLaunch{entry->second, std::move(nest.invocation)}, std::move(reads), std::move(writes)};
  }

  Step stepOf(Chain chain) {
    Step step{TileLoop{std::move(chain.tiling), {}}, {}, {}};
    const auto isTile = [&](int buffer) { return result_.buffers[buffer].storage == Storage::Tile; };
    for (Kernel& kernel : chain.kernels) {
      const Step& inner = std::get<TileLoop>(step.action).body.emplace_back(stepOf(std::move(kernel)));
      for (const int buffer : inner.reads) {
        if (!isTile(buffer) && !step.writes.contains(buffer)) step.reads.insert(buffer);
      }
      std::ranges::remove_copy_if(inner.writes, std::inserter(step.writes, step.writes.end()), isTile);
    }
    return step;
  }

  static Step stepOf(const ExternalCall& call) { return {call, call.buffersRead(), call.buffersWritten()}; }

  const MachineModel& machine_;
  Executable result_;
  std::map<Function, size_t> distinct_;
};

}  // namespace

Executable emitLoops(Schedule schedule, const MachineModel& machine) {
  return Emitter(machine).emit(std::move(schedule));
}

}  // namespace torchgraft::cpu
