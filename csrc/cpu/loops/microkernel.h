// The innermost loops of a product: one tile of sums, held in registers.
#pragma once

#include "csrc/cpu/loops/builder.h"

namespace torchgraft::cpu {

/// Row i starts at pointer[offset + places[i]].
struct Rows {
  Value pointer = {};
  Value offset = {};
  Values places = {};
  Value ahead = {};       ///< The offset of later rows, to prefetch along the way,
  int64_t aheadPace = 0;  ///< if it moves by so much for each step of the depth.
};

/// Line i starts at pointer[offset + i * stride].
struct Lines {
  Value pointer = {};
  Value offset = {};
  Size stride = 1;
};

/// One of the nested loops along the depth, and how far each operand moves with it.
struct DepthLoop {
  Value count;
  Size leftStep;
  Size rightStep;
};

/// sums[i][j] = the sum over the depth of rows[i] * columns[j]
struct Tile {
  Rows rows = {};
  Lines columns = {};
  Lines sums = {};
  Width width = {};
  std::vector<DepthLoop> depth = {};
  const MachineModel* machine = nullptr;
  int lanes = 1;                        ///< Of one vector register.
  bool isPaired = false;                ///< As in GemmTiling.
  std::optional<Value> continues = {};  ///< Where this holds, the sums are added to those that are there.
  Values ahead = {};                    ///< The offsets of other columns, to prefetch along the way.
  /// How far those move for each step of packed columns. Without it, they move as the columns do.
  std::optional<Value> aheadPace = {};
};

/// Vectors run across the columns, and each element of a row is broadcast.
void emitOuterProducts(Builder& b, const Tile& tile);

/// Vectors run across the columns of both operands: column j meets the rows that start j elements later.
void emitLanewiseProducts(Builder& b, const Tile& tile);

/// Vectors run along the depth, where both steps are 1, for `group` columns at a time: a power of two.
void emitDotProducts(Builder& b, const Tile& tile, int group);

/// Copies the tile's columns to where they are adjacent, and move by `steps` along the depth.
void emitPanelCopy(Builder& b, const Tile& tile, Value destination, const Sizes& steps);

}  // namespace torchgraft::cpu
