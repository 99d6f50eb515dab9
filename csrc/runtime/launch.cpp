#include "csrc/runtime/launch.h"

#include <ATen/Parallel.h>
#include <c10/util/DimVector.h>

#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/thread_pool.h"

namespace torchgraft::runtime {
namespace {

using cpu::LaunchPlan;

/// Its functions return false if a kernel has bailed out, or has lacked memory.
struct KernelRunner {
  const LaunchPlan& plan;
  const cpu::MachineCode& code;
  std::span<void* const> slots;
  bool mustMaskTraps;  ///< Lanes that no result needs raise exceptions too, so kernels never trap.

  /// Runs the parts of a range on as many threads as the work pays for.
  template <class Run>
  bool forAll(Scratch& scratch, int64_t count, int64_t cyclesEach, const Run& run) const {
    if (count == 1 || count * cyclesEach < 2 * plan.cyclesWorthAThread) return run(scratch, 0, count);
    return runInParallel(count, tensor::ceilDiv(plan.cyclesWorthAThread, cyclesEach),
                         [&](int64_t first, int64_t end) {
                           const Scratch::Lease own;
                           return run(*own, first, end);
                         });
  }

  /// `origin` is where the tile starts along each axis of its loop.
  bool runKernel(const LaunchPlan::Kernel& kernel, Scratch& scratch, void* tile = nullptr,
                 at::IntArrayRef origin = {}) const {
    c10::SmallVector<void*, 32> parameters;
    for (const LaunchPlan::Location& at : kernel.parameters) {
      int64_t offset = at.offset;
      for (size_t axis = 0; axis < at.tileStrides.size(); ++axis)
        offset += at.tileStrides[axis] * origin[axis];
      void* const memory = at.slot == LaunchPlan::Location::kTileMemory ? tile : slots[at.slot];
      parameters.push_back(static_cast<char*>(memory) + offset);
    }
    return forAll(scratch, kernel.tasks, kernel.cyclesPerTask, [&](Scratch& own, int64_t first, int64_t end) {
      void* const workspace = own.workspace.reserve(plan.workspaceBytes);
      std::optional<MaskedTraps> masked;
      if (mustMaskTraps) masked.emplace();
      return workspace != nullptr &&
             code.entries[kernel.function](parameters.data(), kernel.sizes.data(), workspace, first, end);
    });
  }

  bool runTiles(const LaunchPlan::Loop& loop, Scratch& scratch, int64_t first, int64_t end) const {
    void* const tile = scratch.tile.reserve(plan.tileBytes);
    if (tile == nullptr) return false;
    c10::DimVector origin(loop.axes.size());
    for (int64_t number = first; number < end; ++number) {
      int64_t rest = number;
      for (size_t i = origin.size(); i-- > 0; rest /= loop.axes[i].count()) {
        const LaunchPlan::Axis& axis = loop.axes[i];
        origin[i] = std::min(rest % axis.count() * axis.tile, axis.extent - axis.tile);
      }
      for (const LaunchPlan::Step& step : loop.body) {
        if (!runKernel(std::get<LaunchPlan::Kernel>(step.action), scratch, tile, origin)) return false;
      }
    }
    return true;
  }

  bool runInOrder(const LaunchPlan::Loop& loop, Scratch& scratch) const {
    void* const tile = scratch.tile.reserve(plan.tileBytes);
    if (tile == nullptr) return false;
    const auto [extent, length] = loop.axes.front();
    for (int64_t origin = 0; origin < extent; origin += length) {
      for (const LaunchPlan::Step& step : origin + length <= extent ? loop.body : loop.shortBody) {
        if (!runKernel(std::get<LaunchPlan::Kernel>(step.action), scratch, tile, origin)) return false;
      }
    }
    return true;
  }

  bool runLoop(const LaunchPlan::Loop& loop, Scratch& scratch) const {
    if (loop.isOrdered) return runInOrder(loop, scratch);
    int64_t tiles = 1;
    for (const LaunchPlan::Axis& axis : loop.axes) tiles *= axis.count();
    // The threads share each kernel of the tiles that do not go round. ATen does not nest the two.
    const int64_t even = tiles - tiles % at::get_num_threads();
    const auto runSome = [&](Scratch& own, int64_t first, int64_t end) {
      return runTiles(loop, own, first, end);
    };
    return forAll(scratch, even, loop.cyclesPerTile, runSome) && runTiles(loop, scratch, even, tiles);
  }
};

}  // namespace

Outcome launch(const LaunchPlan& plan, const cpu::MachineCode& code, std::span<const BoundCall> calls,
               Frame& frame) {
  const KernelRunner runner{plan, code, frame.slots, hostTraps()};
  for (const LaunchPlan::Step& step : plan.steps) {
    if (const auto* kernel = std::get_if<LaunchPlan::Kernel>(&step.action)) {
      if (!runner.runKernel(*kernel, frame.scratch())) {
        if (step.commits)
          throw std::bad_alloc();  // Nothing else can stop one, and it is too late to fall back.
        return Outcome::Missed;
      }
    } else if (const auto* loop = std::get_if<LaunchPlan::Loop>(&step.action)) {
      if (!runner.runLoop(*loop, frame.scratch())) return Outcome::Missed;
    } else {
      const auto& call = std::get<LaunchPlan::Call>(step.action);
      if (const Outcome outcome = calls[call.callee].run(call, frame); outcome != Outcome::Ran)
        return outcome;
    }
    for (const size_t slot : step.freedSlots) frame.take(slot);
  }
  return Outcome::Ran;
}

}  // namespace torchgraft::runtime
