#include "csrc/cpu/schedule/chain.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "csrc/cpu/schedule/tile_chain.h"

namespace torchgraft::cpu {
namespace {

/// Kernels first to last, both included.
struct Range {
  size_t first;
  size_t last;

  bool contains(const Range& other) const { return first <= other.first && other.last <= last; }
  size_t size() const { return last - first + 1; }
};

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
  if (stride <= 0 || access.isIndirect) return false;
  const Size period = stride * kernel.extents[axis];
  Size below = access.address.offset % period;
  if (!below.isNeverNegative()) return false;
  const auto all = walks(kernel, access);
  if (std::ranges::any_of(all, [](const auto& walk) { return walk.first < 0; })) return false;
  for (size_t other = 0; other < all.size(); ++other) {
    if (other != axis && all[other].first % period != 0) below += all[other].first * (all[other].second - 1);
  }
  return (stride - 1 - below).isNeverNegative();
}

std::set<int> buffersUsedBy(const Kernel& kernel) {
  std::set<int> used = kernel.buffersRead();
  used.merge(kernel.buffersWritten());
  return used;
}

std::set<int> buffersUsedBy(const Chain& chain) {
  std::set<int> used;
  for (const Kernel& kernel : chain.kernels) used.merge(buffersUsedBy(kernel));
  return used;
}

std::set<int> buffersUsedBy(const ExternalCall& call) {
  return call.buffersRead();
}

bool mayChangePlaces(const Kernel& first, const Kernel& second) {
  const auto disturbs = [](const Kernel& writer, const Kernel& other) {
    const std::set<int> used = buffersUsedBy(other);
    return std::ranges::any_of(writer.buffersWritten(), [&](int buffer) { return used.contains(buffer); });
  };
  return !first.overwrites && !second.overwrites && !disturbs(first, second) && !disturbs(second, first);
}

/// Kernels that share their outermost extent may form a chain, unless a smaller one stands between them, such
/// as that which fills a scatter's target. It moves ahead of them.
void clearTheWay(std::vector<Schedule::Item>& items) {
  const auto kernelOver = [&](size_t k, const Size& extent) {
    const auto* kernel = std::get_if<Kernel>(&items[k]);
    return kernel != nullptr && !kernel->extents.empty() && kernel->extents[0] == extent ? kernel : nullptr;
  };
  const auto pointsOf = [](const Kernel& kernel) {
    return std::pair(!product(kernel.extents).isConstant(), product(kernel.extents));
  };
  for (size_t k = 1; k < items.size(); ++k) {
    const auto* before = std::get_if<Kernel>(&items[k - 1]);
    const auto* own = std::get_if<Kernel>(&items[k]);
    if (before == nullptr || own == nullptr || before->extents.empty()) continue;
    const Size extent = before->extents[0];
    const auto isLarger = [&](size_t later) {
      const Kernel* kernel = kernelOver(later, extent);
      return kernel != nullptr && pointsOf(*own) < pointsOf(*kernel);
    };
    constexpr size_t kLookAhead = 6;
    if (kernelOver(k, extent) != nullptr ||
        std::ranges::none_of(std::views::iota(k + 1, std::min(k + 1 + kLookAhead, items.size())), isLarger))
      continue;
    for (size_t at = k; at > 0 && kernelOver(at - 1, extent) != nullptr &&
                        mayChangePlaces(std::get<Kernel>(items[at - 1]), std::get<Kernel>(items[at]));
         --at)
      std::swap(items[at - 1], items[at]);
  }
}

class ChainFormer {
 public:
  ChainFormer(Schedule& schedule, const MachineModel& machine)
      : items_(schedule.items), buffers_(schedule.buffers), machine_(machine), isTaken_(items_.size()) {
    for (size_t k = 0; k < items_.size(); ++k) {
      for (const int buffer :
           buffers_.ownersOf(std::visit([](const auto& item) { return buffersUsedBy(item); }, items_[k]))) {
        if (buffers_[buffer].isIntermediate())
          lifetimes_.try_emplace(buffer, Range{k, k}).first->second.last = k;
      }
    }
  }

  std::vector<Schedule::Item> run() {
    std::vector<int> seeds;
    for (const auto& [buffer, lifetime] : lifetimes_) {
      const Size& bytes = buffers_[buffer].bytes;
      if ((bytes >= machine_.chains.largeBufferBytes || !bytes.isConstant()) && lifetime.size() > 1)
        seeds.push_back(buffer);
    }
    std::ranges::stable_sort(seeds, [&](int a, int b) { return buffers_[a].bytes > buffers_[b].bytes; });
    std::map<size_t, Chain> chains;
    for (const int seed : seeds) growAround(lifetimes_.at(seed), chains);
    std::vector<Schedule::Item> ordered;
    for (size_t k = 0; k < items_.size(); ++k) {
      if (chains.contains(k)) ordered.emplace_back(std::move(chains.at(k)));
      if (!isTaken_[k]) ordered.push_back(std::move(items_[k]));
    }
    return ordered;
  }

 private:
  Kernel& kernelAt(size_t position) const { return std::get<Kernel>(items_[position]); }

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
    ChainCandidate candidate{.kernels = {}, .axes = std::move(axes), .localBuffers = localBuffers(range)};
    for (size_t k = range.first; k <= range.last; ++k) candidate.kernels.push_back(&kernelAt(k));
    auto chain = tileChain(candidate, buffers_, machine_);
    if (!chain) return;
    chains.emplace(range.first, std::move(*chain));
    for (size_t k = range.first; k <= range.last; ++k) isTaken_[k] = true;
  }

  std::vector<SharedAxis> sharedAxes(Range range) {
    if (range.last >= items_.size() || range.size() > machine_.chains.maxKernels) return {};
    for (size_t k = range.first; k <= range.last; ++k) {
      if (isTaken_[k] || !std::holds_alternative<Kernel>(items_[k]) || kernelAt(k).scan ||
          kernelAt(k).overwrites || (kernelAt(k).reduction && !kernelAt(k).reduction->range.empty()))
        return {};
    }
    std::vector<SharedAxis> axes;
    for (size_t axis = 0; axis < kernelAt(range.first).extents.size(); ++axis) {
      if (auto shared = follow(range, axis); shared && canTile(range, *shared) && keepsOrder(range, *shared))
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
      Kernel& kernel = kernelAt(range.first + i);
      for (const Access* access : kernel.reads()) {
        if (users.contains(access->buffer)) users[access->buffer].emplace_back(i, access);
      }
      for (const Access* access : kernel.writes()) {
        if (!kernel.scatter || access != &kernel.scatter->target.access)
          users[access->buffer].emplace_back(i, access);
      }
    }
    const Size extent = kernelAt(range.first).extents[firstAxis];
    for (std::vector<size_t> pending{0}; !pending.empty();) {
      const size_t from = pending.back();
      pending.pop_back();
      for (const auto& [buffer, all] : users) {
        const auto own = std::ranges::find(all, from, &std::pair<size_t, const Access*>::first);
        if (own == all.end()) continue;
        const Size& stride = own->second->address.strides[shared[from]];
        for (const auto& [i, access] : all) {
          Kernel& kernel = kernelAt(range.first + i);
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
      const Kernel& kernel = kernelAt(range.first + i);
      if (!kernel.product) continue;
      for (const Product::Factor& factor : {kernel.product->left, kernel.product->right}) {
        const Sizes& strides = factor.access.address.strides;
        if (strides[shared[i]] != 0 && factor.isFrozen) return false;
        if (strides[shared[i]] != 0 || buffers_[factor.access.buffer].isIntermediate()) continue;
        const bool isOneMatrix = std::ranges::count(strides, Size(0)) + 1 >= std::ssize(strides);
        if (isOneMatrix) weightBytes += buffers_[factor.access.buffer].bytes;
      }
    }
    Size localBytes = 0;
    for (const int buffer : localBuffers(range)) localBytes += buffers_[buffer].bytes;
    return weightBytes <= std::max(machine_.chains.maxWeightBytes, localBytes.typical() / 16);
  }

  /// A scatter's points keep their order only in tiles of its first axis. Its target is whole only after the
  /// last.
  bool keepsOrder(Range range, const SharedAxis& shared) const {
    for (size_t k = range.first; k <= range.last; ++k) {
      const std::optional<Scatter>& scatter = kernelAt(k).scatter;
      if (!scatter) continue;
      if (shared[k - range.first] != 0) return false;
      for (size_t other = range.first; other <= range.last; ++other) {
        if (other != k && buffersUsedBy(kernelAt(other)).contains(scatter->target.access.buffer))
          return false;
      }
    }
    return true;
  }

  std::set<int> localBuffers(Range range) const {
    std::set<int> local;
    for (const auto& [buffer, lifetime] : lifetimes_) {
      if (range.contains(lifetime)) local.insert(buffer);
    }
    return local;
  }

  std::vector<Schedule::Item>& items_;
  Buffers& buffers_;
  const MachineModel& machine_;
  std::vector<bool> isTaken_;
  std::map<int, Range> lifetimes_;  ///< Of the intermediates.
};

}  // namespace

void formChains(Schedule& schedule, const MachineModel& machine) {
  clearTheWay(schedule.items);
  schedule.items = ChainFormer(schedule, machine).run();
}

}  // namespace torchgraft::cpu
