// How a product is cut into tasks and register tiles.
#pragma once

#include <functional>

#include "csrc/cpu/loops/pack.h"
#include "csrc/cpu/machine_model/machine_model.h"
#include "csrc/cpu/schedule/kernel.h"

namespace torchgraft::cpu {

/// Names the buffer that will hold a frozen buffer's contents, packed.
using PackFrozen = std::function<int(int buffer, const Packing& packing)>;

/// A product seen as a batch of (rows x depth) by (depth x columns) matrices.
struct GemmTiling {
  /// How the right operand, which is the same for all rows, reaches the registers.
  enum class Method : uint8_t {
    Frozen,  ///< From panels that were packed when the plan was made.
    Direct,  ///< From where it is.
    Swept,   ///< From where it is, a few rows of many panels at a time.
    Copied,  ///< From a panel that each task packs.
    Dot,     ///< In vectors along the depth, packed first if that is not contiguous.
  };

  std::vector<size_t> rowAxes;  ///< Counted through as one.
  size_t columnAxis = 0;
  Size rows;
  Size columns;
  bool isLanewise = false;  ///< The left operand changes with the column too, as in a depthwise convolution.
  bool isPaired = false;    ///< Each float32 element of both operands stands for two bfloat16.
  Method method = Method::Direct;

  int64_t panel = 0;   ///< Columns of a task, and of a tile.
  int64_t sweep = 1;   ///< Panels that take each chunk before any takes the next.
  int64_t block = 0;   ///< Rows of a task.
  int64_t height = 0;  ///< Rows of a tile. If the rows are symbolic, the most.
  int group = 1;       ///< Columns whose dot products are in registers together.
  int64_t chunk = 0;   ///< Steps of the outermost depth that a whole block takes before it takes the next.
};

/// May swap the operands of the kernel's product, and point the right one to its packed form.
GemmTiling tileGemm(Kernel& kernel, const MachineModel& machine, const PackFrozen& packFrozen);

}  // namespace torchgraft::cpu
