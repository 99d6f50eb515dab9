#include "csrc/tensor/gradient_sum.h"

#include <algorithm>
#include <utility>

namespace torchgraft::tensor {

void GradientSum::addAt(const Selection& selection, Tensor values) {
  Program& program = *values.program;
  whole_ = program.scatter(whole_ ? *whole_ : program.broadcast(values.constant(0), sizes_), selection,
                           values, Reducer::Sum);
}

void GradientSum::addThrough(const IndexMap& indices, Tensor gradient) {
  std::vector<int64_t> ignored;
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    if (std::ranges::all_of(indices, [&](const Affine& index) { return index.strides[axis] == 0; }))
      ignored.push_back(axis);
  }
  gradient = gradient.program->reduce(Reducer::Sum, gradient, ignored);
  if (!addBox(indices, gradient)) addAt({gradient.sizes(), indices, {}}, gradient);
}

bool GradientSum::addBox(const IndexMap& indices, Tensor gradient) {
  Program& program = *gradient.program;
  const Sizes extents = gradient.sizes();
  std::vector<size_t> order;
  Sizes origin;
  Sizes box;
  for (const Affine& index : indices) {
    std::vector<size_t> axes = memoryOrder(extents, index.strides);
    std::erase_if(axes, [&](size_t axis) { return index.strides[axis] == 0; });
    Size& start = origin.emplace_back(index.offset);
    Size& length = box.emplace_back(1);
    for (auto axis = axes.rbegin(); axis != axes.rend(); length *= extents[*axis++]) {
      if (std::ranges::count(order, *axis) > 0) return false;
      if (index.strides[*axis] == length) continue;
      if (index.strides[*axis] != length * -1) return false;
      gradient = program.flip(gradient, *axis);
      start = start - length * (extents[*axis] - 1);
    }
    order.insert(order.end(), axes.begin(), axes.end());
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) order.push_back(axis);
  }
  gradient = program.reshape(program.permute(gradient, order), box);
  if (box == sizes_) {
    add(gradient);
  } else if (const auto [entry, isNew] = boxes_.try_emplace({origin, box}, gradient); !isNew) {
    entry->second = entry->second + gradient;
  }
  return true;
}

std::optional<Tensor> GradientSum::joinedBoxes() const {
  const auto& [firstPlace, first] = *boxes_.begin();
  Program& program = *first.program;
  const auto dim = std::ranges::mismatch(firstPlace.second, sizes_).in2 - sizes_.begin();
  std::vector<Tensor> parts;
  Size end = 0;
  const auto fillUpTo = [&](const Size& start) {
    Sizes gap = sizes_;
    gap[dim] = start - end;
    if (gap[dim] != 0) parts.push_back(program.broadcast(first.constant(0), gap));
    return gap[dim] == 0 || (gap[dim] - 1).isNeverNegative();
  };
  for (const auto& [place, gradient] : boxes_) {
    Sizes slab = sizes_;
    slab[dim] = place.second[dim];
    if (place.second != slab || !fillUpTo(place.first[dim])) return std::nullopt;
    parts.push_back(gradient);
    end = place.first[dim] + slab[dim];
  }
  if (!fillUpTo(sizes_[dim])) return std::nullopt;
  return program.concat(parts, dim, Sizes(sizes_.size()));
}

std::optional<Tensor> GradientSum::take() {
  if (const std::optional<Tensor> joined = boxes_.empty() ? std::nullopt : joinedBoxes()) {
    add(*joined);
    boxes_.clear();
  }
  for (const auto& [place, gradient] : std::exchange(boxes_, {})) {
    IndexMap position = identityMap(sizes_.size());
    for (size_t dim = 0; dim < sizes_.size(); ++dim) position[dim].offset = place.first[dim];
    addAt({place.second, position, {}}, gradient);
  }
  return std::exchange(whole_, std::nullopt);
}

}  // namespace torchgraft::tensor
