#pragma once

#include "csrc/kernel/buffers.h"
#include "csrc/kernel/tiling.h"

namespace torchgraft::kernel {

/// Kernels that all run on one tile before any moves on to the next. Their extents are those of a tile.
struct Chain {
  std::vector<Kernel> kernels;
  Tiling tiling = {};
};

/// Chains the kernels around each large intermediate along the axes that they all share, so that it only
/// ever exists a tile at a time, in the cache. This is what fuses a softmax or a normalization row by row,
/// attention by blocks of queries, and the layers of a narrow MLP. Every other kernel is a chain by itself.
std::vector<Chain> formChains(std::vector<Kernel> kernels, Buffers& buffers);

}  // namespace torchgraft::kernel
