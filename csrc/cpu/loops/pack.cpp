#include "csrc/cpu/loops/pack.h"

#include <algorithm>

namespace torchgraft::cpu {
namespace {

/// Where each step along some axes is in the source.
std::vector<int64_t> offsetsOf(const std::vector<Packing::Axis>& axes, int64_t first) {
  std::vector<int64_t> offsets{first};
  for (const auto& [extent, stride] : axes) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extent; ++i) finer.push_back(offset + i * stride);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

/// Returns the end of its panels.
template <class Element>
Element* packMatrix(const Packing& packing, const Element* source, Element* destination) {
  // Sixteen rows at a time use whole cache lines of the source, whichever way it is laid out.
  constexpr int64_t kRows = 16;
  const std::vector<int64_t> offsets = offsetsOf(packing.depth, 0);
  const int64_t depth = std::ssize(offsets);
  for (int64_t first = 0; first < packing.columns.extent; first += packing.width) {
    Element* panel = destination + first * depth;
    const int64_t filled = std::min(packing.width, packing.columns.extent - first);
    if (filled < packing.width) std::fill_n(panel, depth * packing.width, 0);
    if (packing.columns.stride == 1) {
      for (int64_t k = 0; k < depth; ++k)
        std::copy_n(source + first + offsets[k], filled, panel + k * packing.width);
      continue;
    }
    for (int64_t top = 0; top < depth; top += kRows) {
      for (int64_t j = 0; j < filled; ++j) {
        const Element* column = source + (first + j) * packing.columns.stride;
        for (int64_t k = top; k < std::min(top + kRows, depth); ++k)
          panel[k * packing.width + j] = column[offsets[k]];
      }
    }
  }
  return destination + roundUp(packing.columns.extent, packing.width) * depth;
}

template <class Element>
void packAs(const Packing& packing, const void* source, void* destination) {
  auto* next = static_cast<Element*>(destination);
  for (const int64_t offset : offsetsOf(packing.batch, packing.offset))
    next = packMatrix(packing, static_cast<const Element*>(source) + offset, next);
}

}  // namespace

int64_t Packing::bytes() const {
  int64_t bytes = roundUp(columns.extent, width) * bytesOf(dtype);
  for (const Axis& axis : depth) bytes *= axis.extent;
  for (const Axis& axis : batch) bytes *= axis.extent;
  return bytes;
}

void Packing::pack(const void* source, void* destination) const {
  if (filters)
    return packAs<float>(*this, filters->transform(static_cast<const float*>(source)).data(), destination);
  switch (bytesOf(dtype)) {
    case 2: return packAs<int16_t>(*this, source, destination);
    case 4: return packAs<int32_t>(*this, source, destination);
    case 8: return packAs<int64_t>(*this, source, destination);
    default: throw std::logic_error("bytes are packed only in groups");
  }
}

Sizes panelSteps(const Sizes& depth, int64_t width) {
  Sizes steps(depth.size(), width);
  for (size_t i = depth.size() - 1; i > 0; --i) steps[i - 1] = steps[i] * depth[i];
  return steps;
}

}  // namespace torchgraft::cpu
