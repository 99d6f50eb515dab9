#include "csrc/cpu/schedule/elide_copies.h"

#include <algorithm>

namespace torchgraft::cpu {
namespace {

/// Whether the kernel only fills a buffer that will be updated with all of an intermediate, in the same
/// layout.
bool isPlainCopy(const Kernel& kernel, const Buffers& buffers) {
  if (kernel.terms.size() != 2 || kernel.stores.size() != 1 || kernel.scan || kernel.scatter ||
      kernel.reduction || kernel.overwrites || kernel.terms[0].kind != Term::Kind::Load ||
      kernel.terms[1].kind != Term::Kind::Operation || kernel.terms[1].op != Op::Cast)
    return false;
  const Access& from = kernel.terms[0].access;
  const Access& to = kernel.stores[0].access;
  const Size bytes = product(kernel.extents) * bytesOf(to.dtype);
  return buffers[to.buffer].isUpdated && buffers[from.buffer].storage == Storage::Arena &&
         from.dtype == to.dtype && from.address == to.address && buffers[from.buffer].bytes == bytes &&
         buffers[to.buffer].bytes == bytes;
}

bool uses(const Kernel& kernel, int buffer, const Buffers& buffers) {
  return buffers.ownersOf(kernel.buffersRead()).contains(buffer) ||
         buffers.ownersOf(kernel.buffersWritten()).contains(buffer);
}

bool uses(const Chain& chain, int buffer, const Buffers& buffers) {
  return std::ranges::any_of(chain.kernels,
                             [&](const Kernel& kernel) { return uses(kernel, buffer, buffers); });
}

bool uses(const ExternalCall& call, int buffer, const Buffers& /*buffers*/) {
  return call.buffersRead().contains(buffer);
}

}  // namespace

void elideCopies(Schedule& schedule) {
  std::vector<Schedule::Item>& items = schedule.items;
  for (size_t k = items.size(); k-- > 0;) {
    const auto* copy = std::get_if<Kernel>(&items[k]);
    if (copy == nullptr || !isPlainCopy(*copy, schedule.buffers)) continue;
    const int from = copy->terms[0].access.buffer;
    const int to = copy->stores[0].access.buffer;
    const auto needsOriginal = [&](const Schedule::Item& item) {
      return (&item > &items[k] || !std::holds_alternative<Kernel>(item)) &&
             std::visit([&](const auto& one) { return uses(one, from, schedule.buffers); }, item);
    };
    if (std::ranges::any_of(items, needsOriginal)) continue;
    // A scatter of many more points may join the kernels that read the original, if it has a target of its
    // own.
    const auto* next = k + 1 < items.size() ? std::get_if<Kernel>(&items[k + 1]) : nullptr;
    const auto readsOriginal = [&](const Schedule::Item& item) {
      const auto* kernel = std::get_if<Kernel>(&item);
      return kernel != nullptr && kernel != copy && !kernel->extents.empty() &&
             kernel->extents[0] == next->extents[0] && kernel->buffersRead().contains(from);
    };
    if (next != nullptr && next->scatter && !next->extents.empty() && !next->extents[0].isConstant() &&
        std::ranges::any_of(items, readsOriginal))
      continue;
    items.erase(items.begin() + static_cast<int64_t>(k));
    for (Schedule::Item& item : items) {
      auto* kernel = std::get_if<Kernel>(&item);
      for (Access* access : kernel != nullptr ? kernel->accesses() : std::vector<Access*>()) {
        if (access->buffer == from) access->buffer = to;
      }
    }
  }
}

}  // namespace torchgraft::cpu
