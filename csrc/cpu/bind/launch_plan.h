// An executable's steps, with a number for every symbol and a place for every buffer.
#pragma once

#include <span>

#include "csrc/cpu/loops/executable.h"

namespace torchgraft::cpu {

struct LaunchPlan {
  /// `offset` bytes from where one of the frame's slots points. The slot after the executable's is the arena.
  struct Location {
    static constexpr size_t kTileMemory = -1;  ///< In place of a slot: the running thread's own.

    size_t slot = 0;
    int64_t offset = 0;
    std::vector<int64_t> tileStrides = {};  ///< Bytes to add for one step along each axis of the loop.
  };
  struct Kernel {
    size_t function = 0;
    std::vector<Location> parameters = {};
    std::vector<int64_t> sizes = {};
    int64_t tasks = 1;
    int64_t cyclesPerTask = 1;
  };
  struct Call {
    size_t callee = 0;
    std::vector<Location> operands = {};
    std::vector<size_t> resultSlots = {};
  };
  struct Axis {
    int64_t extent = 1;
    int64_t tile = 1;

    int64_t count() const { return ceilDiv(extent, tile); }
  };
  struct Step;
  struct Loop {
    std::vector<Axis> axes;
    std::vector<Step> body;
    int64_t cyclesPerTile = 0;
    bool isOrdered = false;            ///< See Tiling.
    std::vector<Step> shortBody = {};  ///< For a last tile that is shorter than the others.
  };
  struct Step {
    std::variant<Kernel, Call, Loop> action;
    std::vector<size_t> freedSlots = {};  ///< The results of calls that no later step needs.
    bool commits = false;                 ///< It writes to an argument.
  };

  std::vector<Step> steps;
  int64_t arenaBytes = 0;
  int64_t tileBytes = 0;       ///< For each thread.
  int64_t workspaceBytes = 0;  ///< For each thread.
  int64_t cyclesWorthAThread = 0;
};

/// `symbols` is indexed by their ids.
LaunchPlan bind(const Executable& executable, const MachineModel& machine,
                std::span<const int64_t> symbols = {});

}  // namespace torchgraft::cpu
