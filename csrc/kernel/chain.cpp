#include "csrc/kernel/chain.h"

#include <algorithm>
#include <map>

namespace torchgraft::kernel {
namespace {

constexpr int64_t kLargeBuffer = int64_t{96} << 10;
/// More than this would push the tile out of the L2 cache.
constexpr int64_t kLargeWeights = int64_t{256} << 10;
constexpr size_t kLongestChain = 24;

/// Kernels first to last, both included.
struct Range {
  size_t first;
  size_t last;

  bool contains(const Range& other) const { return first <= other.first && other.last <= last; }
  size_t size() const { return last - first + 1; }
};

/// For each kernel of a range, which of its axes stands for one axis of the chain.
using SharedAxis = std::vector<size_t>;

/// The stride and extent of each loop of an access: the kernel's axes, and then the depth of a product.
std::vector<std::pair<Size, Size>> walks(Kernel& kernel, const Access& access) {
  std::vector<std::pair<Size, Size>> all;
  for (size_t axis = 0; axis < kernel.extents.size(); ++axis)
    all.emplace_back(access.address.strides[axis], kernel.extents[axis]);
  if (!kernel.product) return all;
  for (const Product::Factor* factor : {&kernel.product->left, &kernel.product->right}) {
    for (size_t i = 0; &factor->access == &access && i < factor->steps.size(); ++i)
      all.emplace_back(factor->steps[i], kernel.product->depth[i]);
  }
  return all;
}

/// Whether `axis` alone decides one digit of the address, read as a mixed-radix number. If a writer and a
/// reader agree on that digit, then a tile reads only what the same tile wrote.
bool ownsDigit(Kernel& kernel, const Access& access, size_t axis) {
  const Size& stride = access.address.strides[axis];
  if (stride == 0 || access.isIndirect) return false;
  const Size period = stride * kernel.extents[axis];
  Size below = access.address.offset % period;
  if (!below.isNeverNegative()) return false;
  const auto all = walks(kernel, access);
  for (size_t other = 0; other < all.size(); ++other) {
    if (other != axis && all[other].first % period != 0) below += all[other].first * (all[other].second - 1);
  }
  return (stride - 1 - below).isNeverNegative();
}

/// Shrinks the digit at `stride` from `axis.extent` to `axis.tile`.
void shrinkDigit(Size& value, const Size& stride, const TiledAxis& axis) {
  const Size period = stride * axis.extent;
  value = value / period * stride * axis.tile + value % period;
}

/// Left alone, a chain waits for memory in its first and last kernels, and computes in between. So the
/// busiest kernel fetches what the later ones will write, and what the earlier ones will read of the next
/// tile.
void overlapWithMemory(Chain& chain, const Buffers& buffers) {
  Kernel& busiest = *std::ranges::max_element(
      chain.kernels, {}, [](const Kernel& kernel) { return kernel.cost() * product(kernel.extents); });
  for (Kernel& kernel : chain.kernels) {
    if (&kernel == &busiest || kernel.product || busiest.product || kernel.extents != busiest.extents)
      continue;
    for (const Access* access : kernel.accesses()) {
      const Buffer& buffer = buffers[access->buffer];
      const Sizes& strides = access->address.strides;
      if (buffer.movedFrom < 0 || access->isIndirect || strides.back() != 1 ||
          hasRepeats(kernel.extents, strides))
        continue;
      Access& ahead = busiest.prefetches.emplace_back(*access);
      if (&kernel < &busiest)
        ahead.address.offset +=
            chain.tiling.axes.back().tile * buffer.tileStrides.back() / bytesOf(access->dtype);
    }
  }
}

class ChainFormer {
 public:
  ChainFormer(std::vector<Kernel> kernels, Buffers& buffers)
      : kernels_(std::move(kernels)), buffers_(buffers), isTaken_(kernels_.size()) {
    for (size_t k = 0; k < kernels_.size(); ++k) {
      for (const Access* access : kernels_[k].accesses()) {
        if (buffers[access->buffer].isIntermediate)
          lifetimes_.try_emplace(access->buffer, Range{k, k}).first->second.last = k;
      }
    }
  }

  std::vector<Chain> run() {
    std::vector<int> seeds;
    for (const auto& [buffer, lifetime] : lifetimes_) {
      const Size& bytes = buffers_[buffer].bytes;
      if ((bytes >= kLargeBuffer || !bytes.isConstant()) && lifetime.size() > 1) seeds.push_back(buffer);
    }
    std::ranges::stable_sort(seeds, [&](int a, int b) { return buffers_[a].bytes > buffers_[b].bytes; });
    std::map<size_t, Chain> chains;
    for (const int seed : seeds) growAround(lifetimes_.at(seed), chains);
    for (size_t k = 0; k < kernels_.size(); ++k) {
      if (!isTaken_[k]) chains[k].kernels.push_back(std::move(kernels_[k]));
    }
    std::vector<Chain> ordered;
    for (auto& [first, chain] : chains) ordered.push_back(std::move(chain));
    return ordered;
  }

 private:
  /// Takes in neighbours for as long as that costs no axis.
  void growAround(Range range, std::map<size_t, Chain>& chains) {
    std::vector<SharedAxis> axes = sharedAxes(range);
    if (axes.empty()) return;
    for (bool hasGrown = true; hasGrown;) {
      hasGrown = false;
      for (const Range wider : {Range{range.first, range.last + 1}, Range{range.first, range.last + 2},
                                Range{range.first - 1, range.last}}) {
        std::vector<SharedAxis> kept =
            wider.first <= range.first ? sharedAxes(wider) : std::vector<SharedAxis>();
        if (kept.size() < axes.size()) continue;
        range = wider;
        axes = std::move(kept);
        hasGrown = true;
        break;
      }
    }
    const Tiling tiling = tilingOf(range, axes);
    if (std::ranges::all_of(tiling.axes, [](const TiledAxis& axis) { return axis.tile == axis.extent; }))
      return;
    Chain& chain = chains[range.first];
    chain.tiling = tiling;
    restrictToTile(range, axes, tiling.axes);
    for (size_t k = range.first; k <= range.last; ++k) {
      chain.kernels.push_back(std::move(kernels_[k]));
      isTaken_[k] = true;
    }
    overlapWithMemory(chain, buffers_);
  }

  std::vector<SharedAxis> sharedAxes(Range range) {
    if (range.last >= kernels_.size() || range.size() > kLongestChain) return {};
    for (size_t k = range.first; k <= range.last; ++k) {
      if (isTaken_[k] || (kernels_[k].reduction && !kernels_[k].reduction->range.empty())) return {};
    }
    std::vector<SharedAxis> axes;
    for (size_t axis = 0; axis < kernels_[range.first].extents.size(); ++axis) {
      if (auto shared = follow(range, axis); shared && canTile(range, *shared))
        axes.push_back(std::move(*shared));
    }
    return axes;
  }

  /// Follows an axis of the first kernel through every buffer that one kernel writes and another reads.
  std::optional<SharedAxis> follow(Range range, size_t firstAxis) {
    constexpr size_t kUnknown = -1;
    SharedAxis shared(range.size(), kUnknown);
    shared[0] = firstAxis;
    std::map<int, std::vector<std::pair<size_t, const Access*>>> users;
    for (size_t i = 0; i < range.size(); ++i) {
      Kernel& kernel = kernels_[range.first + i];
      for (const Access* access : kernel.reads()) {
        if (users.contains(access->buffer)) users[access->buffer].emplace_back(i, access);
      }
      for (const Access* access : kernel.writes()) users[access->buffer].emplace_back(i, access);
    }
    const Size extent = kernels_[range.first].extents[firstAxis];
    for (std::vector<size_t> pending{0}; !pending.empty();) {
      const size_t from = pending.back();
      pending.pop_back();
      for (const auto& [buffer, all] : users) {
        const auto own = std::ranges::find(all, from, &std::pair<size_t, const Access*>::first);
        if (own == all.end()) continue;
        const Size& stride = own->second->address.strides[shared[from]];
        for (const auto& [i, access] : all) {
          Kernel& kernel = kernels_[range.first + i];
          const auto axis = static_cast<size_t>(std::ranges::find(access->address.strides, stride) -
                                                access->address.strides.begin());
          if (axis == kernel.extents.size() || kernel.extents[axis] != extent ||
              !ownsDigit(kernel, *access, axis) || buffers_[buffer].bytes % (stride * extent) != 0)
            return std::nullopt;
          if (shared[i] == kUnknown) pending.push_back(i);
          if (shared[i] != kUnknown && shared[i] != axis) return std::nullopt;
          shared[i] = axis;
        }
      }
    }
    return std::ranges::count(shared, kUnknown) == 0 ? std::optional(shared) : std::nullopt;
  }

  /// Every tile reads all the weights again, so they must be small. Packed ones cannot be entered in the
  /// middle.
  bool canTile(Range range, const SharedAxis& shared) const {
    Size weightBytes = 0;
    for (size_t i = 0; i < range.size(); ++i) {
      const Kernel& kernel = kernels_[range.first + i];
      if (!kernel.product) continue;
      for (const Product::Factor& factor : {kernel.product->left, kernel.product->right}) {
        const Sizes& strides = factor.access.address.strides;
        if (strides[shared[i]] != 0 && factor.isFrozen) return false;
        if (strides[shared[i]] != 0 || buffers_[factor.access.buffer].isIntermediate) continue;
        const bool isOneMatrix = std::ranges::count(strides, Size(0)) + 1 >= std::ssize(strides);
        if (isOneMatrix) weightBytes += buffers_[factor.access.buffer].bytes;
      }
    }
    return weightBytes <= std::max(kLargeWeights, localBytes(range).typical() / 16);
  }

  Size localBytes(Range range) const {
    Size bytes = 0;
    for (const auto& [buffer, lifetime] : lifetimes_)
      bytes += range.contains(lifetime) ? buffers_[buffer].bytes : 0;
    return bytes;
  }

  bool isLocal(int buffer, Range range) const {
    const auto lifetime = lifetimes_.find(buffer);
    return lifetime != lifetimes_.end() && range.contains(lifetime->second);
  }

  Tiling tilingOf(Range range, const std::vector<SharedAxis>& axes) const {
    Tiling tiling{.axes = {}, .localBytes = localBytes(range)};
    for (size_t k = range.first; k <= range.last; ++k) tiling.hasProduct |= kernels_[k].product.has_value();
    tiling.cutsRows = axes.back()[0] + 1 == kernels_[range.first].extents.size();
    bool isFixed = tiling.localBytes.isConstant();
    std::vector<int64_t> extents;
    for (const SharedAxis& axis : axes) {
      const Size& extent = tiling.axes.emplace_back(kernels_[range.first].extents[axis[0]]).extent;
      isFixed &= extent.isConstant();
      extents.push_back(extent.typical());
    }
    const std::vector<int64_t> tiles = chooseTile(tiling, extents, tiling.localBytes.typical());
    for (size_t i = 0; i < tiles.size(); ++i) {
      tiling.axes[i].tile =
          isFixed ? tiles[i] : Size::symbol(Tiling::symbolOf(i), std::max<int64_t>(tiles[i], 2));
    }
    return tiling;
  }

  /// Local buffers shrink to one tile. The others are reached through pointers that move with the tile.
  void restrictToTile(Range range, const std::vector<SharedAxis>& axes, const std::vector<TiledAxis>& tiled) {
    std::map<std::pair<int, Sizes>, int> moving;
    for (size_t i = 0; i < range.size(); ++i) {
      Kernel& kernel = kernels_[range.first + i];
      if (kernel.product) kernel.product->left.margins.reset();  // A tile does not know where it lies.
      for (Access* access : kernel.accesses()) {
        if (isLocal(access->buffer, range)) {
          for (size_t a = 0; a < axes.size(); ++a) shrink(kernel, *access, axes[a][i], tiled[a]);
          continue;
        }
        Sizes strides;
        for (const SharedAxis& axis : axes)
          strides.push_back(access->address.strides[axis[i]] * bytesOf(access->dtype));
        if (std::ranges::count(strides, Size(0)) == std::ssize(strides)) continue;
        const auto [entry, isNew] = moving.try_emplace({access->buffer, strides});
        if (isNew) entry->second = buffers_.add({.movedFrom = access->buffer, .tileStrides = strides});
        access->buffer = entry->second;
      }
      for (size_t a = 0; a < axes.size(); ++a) kernel.extents[axes[a][i]] = tiled[a].tile;
    }
    for (const auto& [buffer, lifetime] : lifetimes_) {
      if (!range.contains(lifetime)) continue;
      buffers_[buffer].isPerTile = true;
      for (const TiledAxis& axis : tiled)
        buffers_[buffer].bytes = buffers_[buffer].bytes / axis.extent * axis.tile;
    }
  }

  static void shrink(Kernel& kernel, Access& access, size_t along, const TiledAxis& axis) {
    const Size stride = access.address.strides[along];
    shrinkDigit(access.address.offset, stride, axis);
    for (Size& other : access.address.strides) shrinkDigit(other, stride, axis);
    if (!kernel.product) return;
    for (Product::Factor* factor : {&kernel.product->left, &kernel.product->right}) {
      if (&factor->access != &access) continue;
      for (Size& step : factor->steps) shrinkDigit(step, stride, axis);
    }
  }

  std::vector<Kernel> kernels_;
  Buffers& buffers_;
  std::vector<bool> isTaken_;
  std::map<int, Range> lifetimes_;  ///< Of the intermediates.
};

}  // namespace

std::vector<Chain> formChains(std::vector<Kernel> kernels, Buffers& buffers) {
  return ChainFormer(std::move(kernels), buffers).run();
}

}  // namespace torchgraft::kernel
