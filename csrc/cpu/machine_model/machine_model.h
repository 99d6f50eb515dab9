// What the compiler knows of a CPU, and every constant that was tuned for speed. None changes a result by
// more than rounding.
#pragma once

#include "csrc/tensor/op.h"

namespace torchgraft::cpu {

using namespace tensor;  // The back end is written in its sizes, dtypes and operations.

enum class Isa : uint8_t { Portable, Avx2, Avx512 };

/// The widest that this CPU runs.
Isa hostIsa();

/// Of the arena, the workspace, packed weights and all that is placed inside them: one cache line.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t kibibytes(int64_t count) {
  return count << 10;
}

struct MachineModel {
  static MachineModel of(Isa isa);

  int lanes(DType dtype) const { return vectorBytes / bytesOf(dtype); }
  /// Rough cycles for one vector.
  int costOf(Op op) const;

  Isa isa = Isa::Portable;
  int vectorBytes = 16;
  int registers = 16;
  bool hasByteProducts = false;  ///< VNNI: four products of bytes in each lane. Otherwise two of int16.
  bool hasPairProducts = false;  ///< Two products of bfloat16 in each lane, in the time of one of float32.
  int64_t chainsInFlight = 8;    ///< Two multiply-add units, each with a latency of four cycles.
  int64_t outOfL2Bytes = kibibytes(256);  ///< A buffer of this size is probably not in the L2 cache.
  int64_t maxShuffledStride = 4;  ///< Beyond it, loading lane by lane is faster than loading and shuffling.

  /// Rough cycles, to size kernels, to choose a vector axis and to decide on threads.
  struct Costs {
    int function = 20;
    int division = 6;
    int load = 2;
    int store = 4;
    int accumulation = 2;
    int row = 2;
    int reducedRow = 16;  ///< Its lanes have to be summed.
    int transposition = 8;
    int64_t worthAThread = 20'000;
  } costs = {};

  struct Lowering {
    int64_t typicalSize = 72;  ///< A plan for symbolic sizes is tuned for at least this one.
    /// Merging sibling layers fills vectors that narrow ones leave half empty, and saves calls. Large layers
    /// gain nothing, and each plan would hold a copy of their weights.
    int64_t maxMergedWeights = int64_t{1} << 16;
    int64_t enoughResults = 16;  ///< For threads to share. A long reduction with fewer is taken in parts.
    int64_t longReduction = int64_t{1} << 17;
    int64_t sweptRows = 16;  ///< A reduction down the columns of a large matrix takes so many rows at a time.
    int64_t manyRows = 128;  ///< With more, a batch of transposed matrices is copied once, not by each tile.
    int64_t fewOutputChannels = 8;  ///< With fewer, a convolution's vectors run along the depth or the image.
    int64_t partialSumDepth = 24;   ///< Adding a sum from memory takes as long as so many steps of a product.
    int64_t longCausalQueries = 768;  ///< With more, ATen wins: it skips the keys that causality hides.

  } lowering = {};

  /// Where ATen has instructions for bfloat16 that a kernel would not use, it wins at a large product.
  struct Bfloat16 {
    int64_t fewRows = INT64_MAX;     ///< With no more, ATen spends its gain on packing the other factor.
    int64_t fewPixels = INT64_MAX;   ///< The same, of a convolution.
    int64_t fewQueries = INT64_MAX;  ///< Without AMX, ATen's attention is slower at any size.
    int64_t shallowDepth = 32;       ///< So short a sum, as in a depthwise convolution, is bound by memory.
    int64_t smallProduct = 4 << 20;  ///< In multiply-adds. ATen takes as long to start as it saves on these.
  } bfloat16 = {};

  /// Cycles, to choose between a plain convolution and Winograd's.
  struct Winograd {
    double point = 4;          ///< For one vector at one point of a transform.
    double productStart = 24;  ///< In steps of its depth: what it takes to begin and to store a sum.
    double weightByte = 0.1;   ///< Weights of any size have left the cache since the last call.
    double leastGain = 1.15;   ///< It also needs more memory, and rounds more.
  } winograd = {};

  struct Fusion {
    int64_t maxKernelCost = 400;  ///< LLVM's time grows faster than a basic block.
    size_t maxCopies = 8;         ///< Of one node's code.
    size_t maxParts = 36;         ///< Of an assembly, in one kernel.
    int longestEpilogue = 64;     ///< In nodes.
    int64_t stagedReuse = 16;     ///< A strided operand that is read so often is copied first,
    int64_t stagedRow = 16;       ///< if its rows are this long.
  } fusion = {};

  struct Chains {
    int64_t largeBufferBytes = kibibytes(96);  ///< An intermediate of this size is worth tiling.
    int64_t maxWeightBytes = kibibytes(256);   ///< More would push the tile out of the L2 cache.
    size_t maxKernels = 24;
    int64_t tileBytes = kibibytes(16);
    int64_t productTileBytes = kibibytes(128);
    int64_t productTileRows = 48;  ///< At least, so that weights are reused.
    int64_t shortestRow = 64;      ///< Of a tile that cuts the axis which vectors run along.
  } chains = {};

  struct Pointwise {
    int64_t enoughTasks = 256;
    int64_t chunk = 4096;           ///< Points of a long row that make one task.
    int64_t maxUnrolledCost = 600;  ///< Keeps a loop's code, and the time to compile it, small.
    int64_t transposedSide = 4;     ///< The shortest that is worth turning in registers.
    int64_t transposedBlock =
        64;  ///< A task takes so many points along either axis, and so touches few pages.
    size_t maxTransposedOperands = 4;

  } pointwise = {};

  struct Gemm {
    int64_t blockBytes = kibibytes(256);  ///< Of the left operand: it stays in the L2 cache.
    int64_t minBlockRows = 48;
    int64_t narrowBlockRows = 96;   ///< At most, with fewer than four panels,
    int64_t wideBlockRows = 256;    ///< and with more.
    int64_t copiedBlockRows = 512;  ///< So many rows share the copy of a panel.
    int64_t maxTileHeight = 8;
    /// So much of a panel stays in the L2 cache too. Its subtotals also bound the rounding error.
    int64_t chunkDepth = 1024;
    int64_t packedChunkBytes =
        kibibytes(64);  ///< Nothing prefetches the first of a weight, so they are short.
    /// Rows of a panel that lie this far apart compete for the same cache sets. The panel is then copied if
    /// it has `copiedDepth`, and `copiedRows` read it, or `copiedAliasedRows` where the distance is a
    /// multiple.
    int64_t aliasingBytes = 1024;
    int64_t copiedDepth = 32;
    int64_t copiedRows = 96;
    int64_t copiedAliasedRows = 24;
    /// A large matrix whose rows are this long, and which few rows read, is swept: `sweptDepth` of its rows
    /// at a time, `sweptBytes` of each. That is the order in which memory is fast.
    int64_t sweptRowBytes = 256;
    int64_t sweptDepth = 16;
    int64_t sweptBytes = kibibytes(4);
    int64_t sweptSubtotals =
        256;  ///< A deeper matrix is swept in longer chunks, to bound the rounding error.
    /// So many rows transpose a right operand, rather than take dot products in loads that straddle cache
    /// lines.
    int64_t straddlingRows = INT64_MAX;
    int64_t paddingWorthSkipping = 64;  ///< In depth.
    int64_t shortEpilogueCost = 24;  ///< It takes a whole row at once, and its bias then stays in registers.
    int64_t maxUnrolledDepth = 7;    ///< Of a depthwise window.
  } gemm = {};
};

}  // namespace torchgraft::cpu
