#include "csrc/cpu/bind/launch_plan.h"

#include <algorithm>

#include "csrc/cpu/bind/arena.h"

namespace torchgraft::cpu {
namespace {

using Location = LaunchPlan::Location;

class Binder {
 public:
  Binder(const Executable& executable, const MachineModel& machine, std::span<const int64_t> symbols)
      : executable_(executable),
        buffers_(executable.buffers),
        machine_(machine),
        symbols_(symbols),
        offsets_(buffers_.size()) {}

  LaunchPlan bind() && {
    result_.arenaBytes = place(executable_.steps, Storage::Arena);
    result_.steps = bind(executable_.steps);
    freeCallResults();
    result_.workspaceBytes = executable_.workspaceBytes;
    result_.cyclesWorthAThread = machine_.costs.worthAThread;
    return std::move(result_);
  }

 private:
  int64_t valueOf(const Size& size) const {
    return size.evaluate([&](int id) { return id < 0 ? tiles_[Tiling::axisOf(id)] : symbols_[id]; });
  }

  /// The buffers of one kind that `steps` use, in order of first use.
  std::pair<std::vector<int>, std::vector<Lifetime>> lifetimesOf(const std::vector<Step>& steps,
                                                                 Storage storage) const {
    std::vector<int> ids;
    std::vector<Lifetime> lifetimes;
    std::map<int, size_t> positions;
    for (size_t time = 0; time < steps.size(); ++time) {
      for (const std::set<int>* used : {&steps[time].reads, &steps[time].writes}) {
        for (const int id : *used) {
          if (buffers_[id].storage != storage) continue;
          const auto [position, isNew] = positions.try_emplace(id, ids.size());
          if (isNew) {
            ids.push_back(id);
            lifetimes.push_back({.bytes = valueOf(buffers_[id].bytes), .first = time});
          }
          lifetimes[position->second].last = time;
        }
      }
    }
    return {std::move(ids), std::move(lifetimes)};
  }

  /// Gives those buffers offsets in one memory, and returns its size.
  int64_t place(const std::vector<Step>& steps, Storage storage) {
    const auto [ids, lifetimes] = lifetimesOf(steps, storage);
    const ArenaLayout layout = planArena(lifetimes);
    for (size_t i = 0; i < ids.size(); ++i) offsets_[ids[i]] = layout.offsets[i];
    return layout.bytes;
  }

  void freeCallResults() {
    const auto [ids, lifetimes] = lifetimesOf(executable_.steps, Storage::CallResult);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (std::ranges::count(executable_.results, ids[i]) == 0)
        result_.steps[lifetimes[i].last].freedSlots.push_back(executable_.slots.at(ids[i]));
    }
  }

  std::vector<LaunchPlan::Step> bind(const std::vector<Step>& steps) {
    std::vector<LaunchPlan::Step> bound;
    bound.reserve(steps.size());
    for (const Step& step : steps) {
      std::visit([&](const auto& action) { bound.push_back({bind(action)}); }, step.action);
      bound.back().commits =
          std::ranges::any_of(step.writes, [&](int id) { return buffers_[id].storage == Storage::Input; });
    }
    return bound;
  }

  LaunchPlan::Kernel bind(const KernelLaunch& launch) const {
    const Invocation& invocation = launch.invocation;
    LaunchPlan::Kernel kernel{launch.function};
    kernel.parameters.reserve(invocation.buffers.size());
    for (const int buffer : invocation.buffers) {
      kernel.parameters.push_back(locate(buffers_.ownerOf(buffer)));
      for (const Size& stride : buffers_[buffer].tileStrides)
        kernel.parameters.back().tileStrides.push_back(valueOf(stride));
    }
    for (const Size& size : invocation.sizes) kernel.sizes.push_back(valueOf(size));
    for (const TiledAxis& axis : invocation.tasks)
      kernel.tasks *= ceilDiv(valueOf(axis.extent), valueOf(axis.tile));
    const auto cycles =
        static_cast<int64_t>(static_cast<double>(valueOf(invocation.work)) * invocation.cyclesPerUnit);
    kernel.cyclesPerTask = std::max<int64_t>(cycles / kernel.tasks, 1);
    return kernel;
  }

  LaunchPlan::Call bind(const ExternalCall& symbolic) const {
    LaunchPlan::Call call{symbolic.callee};
    for (const auto& [buffer, offset] : symbolic.operands)
      call.operands.emplace_back(locate(buffer)).offset += valueOf(offset);
    for (const int buffer : symbolic.results) call.resultSlots.push_back(executable_.slots.at(buffer));
    return call;
  }

  LaunchPlan::Loop bind(const TileLoop& symbolic) {
    const Tiling& tiling = symbolic.tiling;
    std::vector<int64_t> extents;
    for (const TiledAxis& axis : tiling.axes) extents.push_back(valueOf(axis.extent));
    std::vector<int64_t> tiles;
    for (const TiledAxis& axis : tiling.axes) tiles.push_back(axis.tile.typical());
    if (!tiling.axes.front().tile.isConstant())
      tiles = chooseTile(tiling, extents, valueOf(tiling.localBytes), machine_);
    const auto bindBody = [&](const std::vector<int64_t>& sizes) {
      tiles_ = sizes;
      result_.tileBytes = std::max(result_.tileBytes, place(symbolic.body, Storage::Tile));
      return bind(symbolic.body);
    };
    LaunchPlan::Loop loop{.axes = {}, .body = bindBody(tiles), .isOrdered = tiling.isOrdered};
    if (tiling.isOrdered && extents[0] % tiles[0] != 0) loop.shortBody = bindBody({extents[0] % tiles[0]});
    for (size_t i = 0; i < extents.size(); ++i) loop.axes.push_back({extents[i], tiles[i]});
    for (const LaunchPlan::Step& step : loop.body) {
      const auto& kernel = std::get<LaunchPlan::Kernel>(step.action);
      loop.cyclesPerTile += kernel.tasks * kernel.cyclesPerTask;
    }
    return loop;
  }

  Location locate(int id) const {
    if (!buffers_[id].isIntermediate()) return {executable_.slots.at(id)};
    return {buffers_[id].storage == Storage::Tile ? Location::kTileMemory : executable_.slots.size(),
            offsets_[id]};
  }

  const Executable& executable_;
  const Buffers& buffers_;
  const MachineModel& machine_;
  std::span<const int64_t> symbols_;
  std::vector<int64_t> tiles_;    ///< Of the loop in hand.
  std::vector<int64_t> offsets_;  ///< Of the intermediates.
  LaunchPlan result_;
};

}  // namespace

LaunchPlan bind(const Executable& executable, const MachineModel& machine, std::span<const int64_t> symbols) {
  return Binder(executable, machine, symbols).bind();
}

}  // namespace torchgraft::cpu
