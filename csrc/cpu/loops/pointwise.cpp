#include "csrc/cpu/loops/pointwise.h"

#include <algorithm>

#include "csrc/cpu/loops/reduction.h"
#include "csrc/cpu/loops/transpose.h"

namespace torchgraft::cpu {
namespace {

bool isOfMasks(const Kernel& kernel) {
  return std::ranges::all_of(kernel.terms, [](const Term& term) { return term.dtype == DType::Bool; });
}

/// Rough cycles for the whole kernel with vectors along `axis`.
int64_t cyclesAlong(Kernel& kernel, size_t axis, const MachineModel& machine) {
  const int64_t lanes = machine.lanes(DType::Float32);
  const int64_t extent = kernel.extents[axis].typical();
  int64_t perVector = kernel.cost(machine);
  for (const Access* access : kernel.reads()) {
    const int64_t stride = std::abs(access->address.strides[axis].typical());
    const bool isGathered = access->isIndirect && stride == 0;
    if (stride > 1 || isGathered)
      perVector += !isGathered && stride <= machine.maxShuffledStride ? 2 * stride : std::min(extent, lanes);
  }
  for (const Store& store : kernel.stores) {
    if (store.access.address.strides[axis] > 1) perVector += 2 * std::min(extent, lanes);
  }
  const int64_t perRow = kernel.isReduced(axis) ? machine.costs.reducedRow : machine.costs.row;
  return product(kernel.extents).typical() / extent * (ceilDiv(extent, lanes) * perVector + perRow);
}

size_t chooseVectorAxis(Kernel& kernel, const MachineModel& machine) {
  const int64_t lanes = machine.lanes(DType::Float32);
  const auto isAllowed = [&](size_t axis) {
    return !kernel.isReduced(axis) || kernel.reduction->range.empty();
  };
  if (kernel.extents.empty() || !isAllowed(kernel.extents.size() - 1)) kernel.addUnitAxis();
  size_t best = kernel.extents.size() - 1;
  if (kernel.extents[best] >= lanes || (kernel.reduction && !kernel.reduction->range.empty())) return best;
  for (size_t axis = best; axis-- > 0;) {
    if (cyclesAlong(kernel, axis, machine) < cyclesAlong(kernel, best, machine)) best = axis;
  }
  return best;
}

}  // namespace

LoopNest pointwiseLoops(Kernel kernel, const MachineModel& machine) {
  if (auto nest = transposingLoops(kernel, machine)) return std::move(*nest);
  const int narrow = machine.lanes(DType::Float32);
  const size_t axis = chooseVectorAxis(kernel, machine);
  const bool isAcrossResults = !kernel.isReduced(axis);
  const Size length = kernel.extents[axis];
  const int lanes = pointwiseLanes(kernel, axis, length.typical(), machine);

  // Tasks are the outer axes, as far as it takes to have enough of them, and then chunks of a row.
  std::vector<TiledAxis> tasks;
  std::vector<size_t> taskAxes;
  std::vector<size_t> outerAxes;
  std::vector<size_t> innerAxes;
  int64_t taskCount = 1;
  int64_t pointsPerLane = 1;
  for (size_t other = 0; other < kernel.extents.size(); ++other) {
    if (other == axis) continue;
    if (kernel.isReduced(other) || (other > axis && isAcrossResults)) {
      pointsPerLane *= kernel.extents[other].typical();
      if (!kernel.isReduced(other)) innerAxes.push_back(other);
    } else if (taskCount < machine.pointwise.enoughTasks) {
      taskAxes.push_back(other);
      tasks.push_back({kernel.extents[other]});
      taskCount *= kernel.extents[other].typical();
    } else {
      outerAxes.push_back(other);
    }
  }
  const int64_t chunk = roundUp(ceilDiv(machine.pointwise.chunk, pointsPerLane), lanes);
  const bool mayBeLong = length.isConstant() ? length >= chunk + lanes : taskAxes.empty() || length > chunk;
  const bool isChunked = isAcrossResults && taskCount < machine.pointwise.enoughTasks && mayBeLong;
  tasks.push_back(isChunked ? TiledAxis{length, chunk} : TiledAxis{});

  LoopNestBuilder b(kernel);
  const auto emitVector = [&](Value start, Width width) {
    b.position[axis] = start;
    b.forEachPoint(innerAxes, [&] {
      if (kernel.reduction) return emitReduction(b, kernel, axis, width, narrow);
      b.emitPoints(axis, width);
    });
  };
  const auto emitRow = [&](Value begin) {
    if (!isAcrossResults) return emitVector(begin, {lanes});
    const Value end = isChunked ? atMost(begin + chunk, length) : b.size(length);
    // Not every CPU can mask single bytes, so the last vector overlaps the one before it.
    if (isOfMasks(kernel) && length.isConstant() && length >= lanes)
      return b.loop(begin, end, lanes, [&](Value i) { emitVector(atMost(i, length - lanes), {lanes}); });
    if (!isChunked || !length.isConstant()) return b.forEachVector(begin, end, lanes, narrow, emitVector);
    const int64_t whole = length.constant() / lanes * lanes;
    b.loop(begin, atMost(end, whole), lanes, [&](Value i) { emitVector(i, {lanes}); });
    if (whole < length)
      b.when(eq(end, length),
             [&] { b.forEachVector(b.index(whole), b.size(length), lanes, narrow, emitVector); });
  };
  b.forEachTask(tasks, [&](const Values& counters) {
    for (size_t i = 0; i < taskAxes.size(); ++i) b.position[taskAxes[i]] = counters[i];
    b.forEachPoint(outerAxes, [&] { emitRow(counters.back() * chunk); });
  });
  const Size points = product(kernel.extents);
  return std::move(b).finish(points, static_cast<double>(cyclesAlong(kernel, axis, machine)) /
                                         static_cast<double>(points.typical()));
}

int pointwiseLanes(const Kernel& kernel, size_t axis, int64_t length, const MachineModel& machine) {
  const int lanes = machine.lanes(DType::Float32);
  const auto isScattered = [&](const Term& term) {
    if (term.kind != Term::Kind::Load) return false;
    const Size& stride = term.access.address.strides[axis];
    return stride > 1 || (stride == 0 && term.access.isIndirect);
  };
  const auto isLongChain = [](const Term& term) { return term.op == Op::Apply; };
  const bool hasChains = kernel.reduction || std::ranges::any_of(kernel.terms, isLongChain);
  if (std::ranges::any_of(kernel.terms, isScattered)) return lanes;
  if (isOfMasks(kernel) && !kernel.reduction && length >= machine.vectorBytes) return machine.vectorBytes;
  if (!hasChains) return lanes;
  auto vectors = static_cast<int>(machine.chainsInFlight / 2);
  while (vectors > 1 && (int64_t{vectors} * lanes > length ||
                         vectors * kernel.cost(machine) > machine.pointwise.maxUnrolledCost))
    vectors /= 2;
  return vectors * lanes;
}

}  // namespace torchgraft::cpu
