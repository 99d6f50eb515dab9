#pragma once

#include <set>

#include "csrc/cpu/machine_model/machine_model.h"
#include "csrc/tensor/program.h"

namespace torchgraft::cpu {

/// An element of a buffer for each point of a kernel. Buffers are named after the nodes that own them.
struct Access {
  int buffer = -1;
  DType dtype = DType::Float32;
  Affine address;
  bool isIndirect = false;  ///< A computed offset is added to the address.
};

/// One step of what a kernel computes at each point.
struct Term {
  enum class Kind : uint8_t { Literal, Load, Product, Operation };

  Kind kind;
  DType dtype;
  Op op = Op::Cast;
  const ScalarFunction* function = nullptr;
  std::vector<int> operands = {};  ///< Earlier terms. An indirect Load has one: its offset.
  Size literal = 0;
  Access access = {};
};

struct Store {
  int term;
  Access access;
};

/// The sum of left * right over nested loops, along each of which both move by a step of their own.
struct Product {
  struct Factor {
    Access access;
    Sizes steps;
    bool isFrozen = false;
    /// The outermost loop may leave out its steps that fall in these. The other loops never cross into them.
    std::optional<Margins> margins = {};
  };

  Factor left;
  Factor right;
  Sizes depth;  ///< The extent of each loop. There is at least one.

  DType dtype() const { return widened(left.access.dtype); }
};

/// Combines a term over the axes along which `result` does not move.
struct Reduction {
  Reducer reducer;
  Store result;
  std::vector<int> range = {};  ///< If not empty, the terms at which the one reduced axis begins and ends.
};

/// Stores the running sums of a term along one axis.
struct Scan {
  Store result;
  size_t axis;
};

/// Combines a term with what is already in memory, point after point in the order of the axes. Only along
/// those on which the target's address does not move can two points meet in one element.
struct Scatter {
  Reducer reducer;
  Store target;
  int offset;  ///< The term that is added to the address.
};

/// An axis that is walked in tiles.
struct TiledAxis {
  Size extent = 1;
  Size tile = 1;
};

/// A computation with at most one of a product, a reduction, a scan and a scatter. But for the last two, any
/// loop order is right, and it reads no element that it writes, so its loads may be hoisted and its stores
/// repeated.
struct Kernel {
  Sizes extents;  ///< In memory order. None is 0.
  std::optional<Product> product;
  std::vector<Term> terms;
  std::vector<Store> stores;
  std::optional<Reduction> reduction;
  std::optional<Scan> scan;
  std::optional<Scatter> scatter;
  /// It replaces elements that earlier kernels may have read, or the caller can see. So it runs whole, and
  /// where it is.
  bool overwrites = false;
  std::vector<Access> prefetches;  ///< What other kernels will soon need.

  bool isReduced(size_t axis) const {
    return reduction && extents[axis] != 1 && reduction->result.access.address.strides[axis] == 0;
  }
  std::vector<Access*> reads();
  std::vector<Access*> writes();
  std::vector<Access*> accesses();
  std::set<int> buffersRead() const;
  std::set<int> buffersWritten() const;
  /// Drops the axes of extent 1, and merges each other one into the one before it where every access allows.
  void mergeAxes();
  /// Adds an innermost axis of extent 1.
  size_t addUnitAxis();
  /// Rough cycles for one vector of points, without the product.
  int64_t cost(const MachineModel& machine) const;
};

}  // namespace torchgraft::cpu
