#include "csrc/cpu/schedule/merge_epilogues.h"

#include <algorithm>

namespace torchgraft::cpu {
namespace {

bool isPointwise(const Kernel& kernel) {
  return !kernel.product && !kernel.reduction && !kernel.scan && !kernel.scatter && !kernel.overwrites;
}

bool areConstant(const Sizes& sizes) {
  return std::ranges::all_of(sizes, &Size::isConstant);
}

/// For each point of `extents`, the point of a dense row-major box that `address` names. Null if that is not
/// affine, because a step would carry from one axis of the box into the next.
std::optional<IndexMap> pointsOf(const Affine& address, const Sizes& extents, const Sizes& box) {
  if (!address.offset.isConstant() || !areConstant(address.strides)) return std::nullopt;
  const Sizes steps = contiguousStrides(box);
  IndexMap points;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const auto digit = [&](const Size& distance) {
      return distance.constant() / steps[axis].constant() % box[axis].constant();
    };
    Affine& index = points.emplace_back(digit(address.offset), Sizes());
    Size last = index.offset;
    for (size_t i = 0; i < extents.size(); ++i) {
      if (address.strides[i] < 0) return std::nullopt;
      last += index.strides.emplace_back(digit(address.strides[i])) * (extents[i] - 1);
    }
    if (last >= box[axis]) return std::nullopt;
  }
  return points;
}

/// Appends `epilogue` at `points`, with the term `part` for what it loads of `buffer`.
void append(Kernel& kernel, const Kernel& epilogue, const IndexMap& points, int buffer, int part) {
  const auto moved = [&](Access access) {
    access.address = substitute(access.address, points, kernel.extents.size());
    return access;
  };
  std::vector<int> ids;
  for (Term term : epilogue.terms) {
    const bool isPart = term.kind == Term::Kind::Load && term.access.buffer == buffer;
    ids.push_back(isPart ? part : static_cast<int>(kernel.terms.size()));
    if (isPart) continue;
    for (int& operand : term.operands) operand = ids[operand];
    if (term.kind == Term::Kind::Load) term.access = moved(term.access);
    kernel.terms.push_back(std::move(term));
  }
  for (const Store& store : epilogue.stores) kernel.stores.push_back({ids[store.term], moved(store.access)});
}

/// Null unless the assembly writes all of `buffer` and nothing else, and the epilogue reads it in order.
std::optional<Kernel> merged(const Kernel& assembly, const Kernel& epilogue, int buffer, const Size& bytes) {
  const Size points = product(epilogue.extents);
  const auto readsOtherwise = [&](const Term& term) {
    return term.kind == Term::Kind::Load && term.access.buffer == buffer &&
           (term.access.isIndirect || term.access.address != Affine{0, contiguousStrides(epilogue.extents)});
  };
  if (!isPointwise(epilogue) || !areConstant(epilogue.extents) || !areConstant(assembly.extents) ||
      std::ranges::any_of(epilogue.terms, readsOtherwise) ||
      points != product(assembly.extents) * std::ssize(assembly.stores) ||
      bytes != points * bytesOf(assembly.stores.front().access.dtype))
    return std::nullopt;
  Kernel kernel = assembly;
  kernel.stores.clear();
  for (const Store& part : assembly.stores) {
    const auto place = pointsOf(part.access.address, assembly.extents, epilogue.extents);
    if (!place) return std::nullopt;
    append(kernel, epilogue, *place, buffer, part.term);
  }
  // Vectors run along the last axis. An operand in another order is better turned by a kernel of its own.
  const auto isStrided = [](const Access* access) {
    return access->address.strides.back() != 0 && access->address.strides.back() != 1;
  };
  return std::ranges::any_of(kernel.accesses(), isStrided) ? std::nullopt : std::optional(std::move(kernel));
}

/// Whether the kernel at `position` may run at `earlier` instead. Writers of one buffer that is never updated
/// each have a part of their own.
bool mayRunEarlier(const Schedule& schedule, size_t position, size_t earlier, int assembled) {
  const auto& kernel = std::get<Kernel>(schedule.items[position]);
  const auto isReady = [&](int buffer) {
    const std::vector<size_t> writers = schedule.writersOf(buffer);
    return buffer == assembled || writers.empty() || writers.back() < earlier;
  };
  const auto isUpdated = [&](int buffer) { return schedule.buffers[buffer].isUpdated; };
  return std::ranges::all_of(kernel.buffersRead(), isReady) &&
         std::ranges::none_of(kernel.buffersWritten(), isUpdated);
}

}  // namespace

void mergeEpilogues(Schedule& schedule, const MachineModel& machine) {
  for (size_t position = 0; position < schedule.items.size(); ++position) {
    auto* assembly = std::get_if<Kernel>(&schedule.items[position]);
    if (assembly == nullptr || !isPointwise(*assembly) || assembly->extents.empty() ||
        assembly->stores.size() < 2 || assembly->buffersWritten().size() != 1)
      continue;
    const int id = assembly->stores.front().access.buffer;
    const Buffer& buffer = schedule.buffers[id];
    const std::vector<size_t> readers = schedule.readersOf(id);
    const auto* epilogue = readers.size() == 1 ? std::get_if<Kernel>(&schedule.items[readers[0]]) : nullptr;
    if (buffer.storage != Storage::Arena || buffer.isUpdated || epilogue == nullptr ||
        epilogue->cost(machine) * std::ssize(assembly->stores) > machine.fusion.maxKernelCost ||
        !mayRunEarlier(schedule, readers[0], position, id))
      continue;
    if (std::optional<Kernel> kernel = merged(*assembly, *epilogue, id, buffer.bytes)) {
      *assembly = std::move(*kernel);
      schedule.items.erase(schedule.items.begin() + static_cast<int64_t>(readers[0]));
    }
  }
}

}  // namespace torchgraft::cpu
