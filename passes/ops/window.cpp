#include "passes/ops/window.h"

#include <numeric>

#include "csrc/ops/shapes.h"

namespace torchgraft::ops {

Tensor batched(const Lowering& in, size_t dims) {
  const Tensor x = in.operand(0);
  Sizes sizes = x.sizes();
  require(isFloat(x.dtype()) && product(sizes) != 0, "the operand is empty, or not of floats");
  require(sizes.size() == dims + 1 || sizes.size() == dims + 2, "the operand has another rank");
  if (sizes.size() == dims + 1) sizes.insert(sizes.begin(), 1);
  return in.program().reshape(x, sizes);
}

int64_t option(const Lowering& in, const char* name, size_t dim, int64_t otherwise) {
  const c10::IValue given = namedConstant(in, name);
  const std::vector<int64_t> all = given.isIntList() ? given.toIntVector() : std::vector<int64_t>();
  return all.empty() ? otherwise : all[std::min(dim, all.size() - 1)];
}

WindowAxis windowAxis(const Lowering& in, size_t dim, const Size& size, int64_t length, int64_t usualStride) {
  WindowAxis axis{length, option(in, "stride", dim, usualStride), option(in, "dilation", dim, 1)};
  const int64_t reach = (length - 1) * axis.dilation;
  const bool isSame = namedConstant(in, "padding") == c10::IValue("same");
  axis.before = isSame ? reach / 2 : option(in, "padding", dim, 0);
  axis.after = isSame ? reach - axis.before : axis.before;
  // With `ceil_mode` a last window may overhang the padding, but may not begin in it.
  const int64_t overhang = namedFlag(in, "ceil_mode") ? std::min(axis.stride - 1, reach - axis.after) : 0;
  const Size room = size + (axis.before + axis.after + overhang - reach - 1);
  in.assumptions().guardLess(room, 0);
  axis.positions = in.extent(in.divide(room, axis.stride) + 1);
  const Size end = (axis.positions - 1) * axis.stride + (reach + 1);
  const Size excess = end - size - (axis.before + axis.after);
  axis.after += std::max<int64_t>(excess.isConstant() ? excess.constant() : overhang, 0);
  return axis;
}

std::vector<size_t> channelsLast(size_t rank) {
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::vector<size_t> channelsFirst(size_t rank) {
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Tensor windowsOf(Tensor x, Tensor filler, const Window& window, size_t first) {
  Program& program = *x.program;
  Sizes before(x.rank());
  Sizes after(x.rank());
  Sizes sizes = x.sizes();
  IndexMap indices = tensor::identityMap(sizes.size());
  for (tensor::Affine& index : indices) index.strides.resize(sizes.size() + window.size());
  for (size_t i = 0; i < window.size(); ++i) {
    before[first + i] = window[i].before;
    after[first + i] = window[i].after;
    sizes[first + i] = window[i].positions;
    indices[first + i].strides[first + i] = window[i].stride;
    indices[first + i].strides[sizes.size()] = window[i].dilation;
    sizes.emplace_back(window[i].length);
  }
  return program.restride(program.pad(x, before, after, filler, Sizes(x.rank())), sizes, indices);
}

}  // namespace torchgraft::ops
