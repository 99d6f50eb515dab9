#include "passes/ops/convolve.h"

#include <numeric>

namespace torchgraft::ops {
namespace {

using tensor::Margins;

bool isPoint(const WindowAxis& axis) {
  return axis.length == 1 && axis.before == 0 && axis.after == 0;
}

Tensor contiguous(Tensor x) {
  const Sizes sizes = x.sizes();
  const Sizes strides = x.strides();
  return sizes.back() == 1 || strides.back() == 1 ? x : x.program->copy(x, tensor::contiguousStrides(sizes));
}

/// The padding above and below each image, given its windows.
std::optional<Margins> marginsOf(Tensor windows, const Size& height, const Window& window) {
  const WindowAxis& down = window.front();
  const Size step = windows.strides()[window.size() + 2];
  if (window.size() < 2 || down.length == 1 || down.before == 0 || !(step * height).isConstant())
    return std::nullopt;
  const int64_t line = step.constant() / down.dilation;
  const int64_t end = down.before + height.constant();
  return Margins{(end + down.after) * line, down.before * line, end * line};
}

/// The result has its channels innermost, and vectors run along them.
Tensor convolvePixels(const Lowering& in, Tensor x, Tensor weight, int64_t groups, const Window& window) {
  Program& program = *x.program;
  const size_t rank = window.size() + 2;
  const int64_t outputs = weight.sizes()[0].constant() / groups;
  const int64_t inputs = weight.sizes()[1].constant();
  const bool isDepthwise = groups > 1 && inputs == 1;
  const auto isPadded = [](const WindowAxis& axis) { return axis.before != 0 || axis.after != 0; };

  if (isDepthwise && !weight.isFrozen()) weight = copyWithOutputsLast(weight);
  weight = program.permute(weight, channelsLast(rank));
  if (outputs < in.machine().lowering.fewOutputChannels && !isDepthwise) weight = contiguous(weight);
  // Padding makes a copy anyway, and a 1x1 convolution reads single elements, wherever they are.
  x = program.permute(x, channelsLast(rank));
  if (std::ranges::none_of(window, isPadded) && (isDepthwise || !std::ranges::all_of(window, isPoint)))
    x = contiguous(x);
  const Tensor windows = windowsOf(x, x.constant(0), window, 1);

  // Both operands as (batch, positions..., groups, outputs, lengths..., inputs). With one output in a group,
  // or one group, the other stands for all output channels.
  const bool isFlat = groups == 1 || outputs == 1;
  Sizes sizes = windows.sizes();
  sizes.resize(rank - 1);
  Sizes flat = sizes;
  flat.emplace_back(groups * outputs);
  const size_t groupAxis = sizes.size();
  isFlat ? sizes.push_back(flat.back()) : void(sizes.insert(sizes.end(), {groups, outputs}));
  const size_t outputAxis = sizes.size() - 1;
  for (const WindowAxis& axis : window) sizes.emplace_back(axis.length);
  sizes.emplace_back(inputs);

  IndexMap inWindows(windows.rank(), {0, Sizes(sizes.size())});
  IndexMap inWeight(rank, {0, Sizes(sizes.size())});
  for (size_t dim = 0; dim < groupAxis; ++dim) inWindows[dim].strides[dim] = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    inWindows[rank + i].strides[outputAxis + 1 + i] = inWeight[1 + i].strides[outputAxis + 1 + i] = 1;
  }
  inWindows[groupAxis].strides[groupAxis] = groups == 1 ? 0 : inputs;
  inWindows[groupAxis].strides.back() = inWeight.back().strides.back() = 1;
  inWeight[0].strides[groupAxis] = outputs;
  inWeight[0].strides[outputAxis] = 1;

  const Tensor sums =
      program.contract(program.view(windows, sizes, inWindows), program.view(weight, sizes, inWeight),
                       window.size() + 1, marginsOf(windows, x.sizes()[1], window));
  return program.permute(program.reshape(sums, flat), channelsFirst(rank));
}

/// The result has a plane for each channel, as `x` has, and vectors run along its rows.
Tensor convolvePlanes(Tensor x, Tensor weight, int64_t groups, const Window& window) {
  Program& program = *x.program;
  const auto dims = std::ssize(window);
  const Tensor windows = windowsOf(x, x.constant(0), window, 2);

  // Both operands as (batch, groups, outputs, inputs, positions..., lengths...), and then with the inputs
  // after the positions.
  Sizes ofWindows = windows.sizes();
  ofWindows[1] = weight.sizes()[1];
  ofWindows.insert(ofWindows.begin() + 1, {groups, 1});
  Sizes ofWeight = weight.sizes();
  ofWeight[0] = ofWeight[0] / groups;
  ofWeight.insert(ofWeight.begin() + 2, dims, 1);
  ofWeight.insert(ofWeight.begin(), {1, groups});
  std::vector<size_t> order(ofWindows.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 3, order.begin() + 4, order.begin() + 4 + dims);
  const auto spread = [&](Tensor operand, const Sizes& sizes) {
    return program.permute(
        program.broadcast(program.reshape(operand, sizes), tensor::broadcastSizes(ofWindows, ofWeight)),
        order);
  };

  Sizes result = windows.sizes();
  result.resize(x.rank());
  result[1] = weight.sizes()[0];
  return program.reshape(program.contract(spread(weight, ofWeight), spread(windows, ofWindows), dims + 1),
                         result);
}

/// Few output channels cannot fill a vector, and the rows of an image in planes can.
bool staysInPlanes(const Lowering& in, Tensor x, Tensor weight, int64_t groups, const Window& window) {
  const int64_t few = in.machine().lowering.fewOutputChannels;
  const int64_t lanes = in.machine().lanes(x.dtype());
  const Size outputs = weight.sizes()[0];
  if (x.strides().back() != 1) return false;
  // Without a window, each row carries on where the last one ended.
  Size row = 1;
  for (const WindowAxis& axis : window)
    row = (std::ranges::all_of(window, isPoint) ? row : 1) * axis.positions;
  if (window.back().stride > 1)
    return outputs < few && std::ranges::all_of(window, isPoint) && 2 * row >= lanes;
  return outputs < few ? 2 * row >= lanes : outputs < (groups == 1 ? 2 : groups) * few && row >= 2 * lanes;
}

/// The positions at which one element of a window meets the image, and not its padding.
struct Tap {
  int64_t number;
  int64_t firstPosition;
  int64_t positions;
  int64_t firstSource;
};

std::vector<Tap> tapsOf(const WindowAxis& axis, int64_t size) {
  std::vector<Tap> taps;
  for (int64_t number = 0; number < axis.length; ++number) {
    const int64_t shift = number * axis.dilation - axis.before;
    const auto positionsBefore = [&](int64_t source) {
      return std::min(tensor::ceilDiv(std::max<int64_t>(source - shift, 0), axis.stride),
                      axis.positions.constant());
    };
    const int64_t first = positionsBefore(0);
    if (first < positionsBefore(size))
      taps.push_back({number, first, positionsBefore(size) - first, first * axis.stride + shift});
  }
  return taps;
}

/// A dilated window on a small image meets mostly padding. Each tap is then better off as a convolution of
/// its own, which needs none. Returns no taps if the window should stay whole along `dim`.
std::vector<Tap> separateTaps(const Lowering& in, Tensor x, Tensor weight, const Window& window, size_t dim) {
  const WindowAxis& axis = window[dim];
  const Size size = x.sizes()[dim + 2];
  if (axis.dilation == 1 || !size.isConstant() || 4 * (axis.before + axis.after) < size) return {};
  std::vector<Tap> taps = tapsOf(axis, size.constant());
  // In steps of a product, for one output channel and all positions along `dim`.
  const int64_t partialSum = in.machine().lowering.partialSumDepth;
  const Size depthOfTap = product(weight.sizes()) / (weight.sizes()[0] * axis.length);
  const Size filling = x.sizes()[1] * (axis.before + axis.after) * partialSum;
  const Size whole =
      axis.positions * axis.length * depthOfTap + filling.typical() / weight.sizes()[0].constant();
  Size apart = axis.positions * (std::ssize(taps) - 1) * partialSum;
  for (const Tap& tap : taps) apart += tap.positions * depthOfTap;
  return apart < whole ? taps : std::vector<Tap>();
}

/// A depthwise convolution with a stride computes less than it would take to pad a large image.
bool readsInPlace(const Lowering& in, Tensor x, Tensor weight, const Window& window) {
  const auto isWide = [](const WindowAxis& axis) {
    return axis.stride > 1 && axis.positions > axis.before + axis.after;
  };
  const Size bytes = product(x.sizes()) * bytesOf(x.dtype());
  return x.isSupplied() && x.strides()[1] == 1 && weight.sizes()[1] == 1 && bytes.isConstant() &&
         bytes >= 2 * in.machine().outOfL2Bytes && std::ranges::all_of(window, isWide);
}

/// The positions from `first` up to `end` along one dimension, and as much of `x` and its padding as they
/// meet.
std::pair<Tensor, Window> positionsOf(Tensor x, Window window, size_t dim, int64_t first, int64_t end) {
  WindowAxis& axis = window[dim];
  const int64_t size = x.sizes()[dim + 2].constant();
  const int64_t low = first * axis.stride - axis.before;
  const int64_t high = (end - 1) * axis.stride - axis.before + (axis.length - 1) * axis.dilation + 1;
  const int64_t from = std::clamp<int64_t>(low, 0, size - 1);
  const int64_t to = std::clamp(high, from + 1, size);
  axis.before = from - low;
  axis.after = std::max<int64_t>(high - to, 0);
  axis.positions = end - first;
  return {narrow(x, static_cast<int64_t>(dim) + 2, from, to - from), std::move(window)};
}

/// Pads only the borders. Returns nothing if there are none, or if some window meets only padding.
std::optional<Tensor> convolveByBorders(const Lowering& in, Tensor x, Tensor weight, int64_t groups,
                                        Window window) {
  Sizes sizes{x.sizes()[0], weight.sizes()[0]};
  for (const WindowAxis& axis : window) sizes.push_back(axis.positions);
  std::vector<Tensor> parts;
  std::vector<Sizes> origins;
  Sizes origin(sizes.size());
  for (size_t dim = 0; dim < window.size(); ++dim) {
    const WindowAxis axis = window[dim];
    const int64_t reach = (axis.length - 1) * axis.dilation;
    const int64_t all = axis.positions.constant();
    const int64_t first = tensor::ceilDiv(axis.before, axis.stride);
    const int64_t end =
        std::min(tensor::ceilDiv(x.sizes()[dim + 2].constant() + axis.before - reach, axis.stride), all);
    if (std::max(axis.before, axis.after) > reach || first >= end) return std::nullopt;
    for (const auto& [from, to] : {std::pair<int64_t, int64_t>(0, first), {end, all}}) {
      if (from == to) continue;
      const auto [border, own] = positionsOf(x, window, dim, from, to);
      parts.push_back(convolvePixels(in, border, weight, groups, own));
      origins.emplace_back(origin)[dim + 2] = from;
    }
    std::tie(x, window) = positionsOf(x, window, dim, first, end);
    origin[dim + 2] = first;
  }
  if (parts.empty()) return std::nullopt;
  parts.push_back(convolvePixels(in, x, weight, groups, window));
  origins.push_back(origin);
  return x.program->assemble(parts, origins, sizes, x.strides());
}

}  // namespace

Tensor copyWithOutputsLast(Tensor weight, size_t outputDims) {
  Sizes order(weight.rank(), 2);
  std::fill_n(order.begin(), outputDims, 0);
  order[outputDims] = 1;
  return weight.program->copy(weight, order);
}

Tensor convolve(const Lowering& in, Tensor x, Tensor weight, int64_t groups, const Window& window) {
  Program& program = *x.program;
  if (const auto y = groups == 1 ? convolveByWinograd(in, x, weight, window) : std::nullopt) return *y;
  const bool isPlanar = staysInPlanes(in, x, weight, groups, window);
  for (size_t i = window.size(); i-- > 0;) {
    const auto dim = static_cast<int64_t>(i) + 2;
    const std::vector<Tap> taps = separateTaps(in, x, weight, window, i);
    if (taps.empty()) continue;
    if (!isPlanar)
      x = program.permute(contiguous(program.permute(x, channelsLast(x.rank()))), channelsFirst(x.rank()));
    if (weight.isSupplied() && !weight.isFrozen()) weight = copyWithOutputsLast(weight);
    std::optional<Tensor> total;
    for (const Tap& tap : taps) {
      Window narrower = window;
      narrower[i] = {.positions = tap.positions};
      const Tensor part = convolve(in, narrow(x, dim, tap.firstSource, tap.positions, window[i].stride),
                                   narrow(weight, dim, tap.number, 1), groups, narrower);
      Sizes before(x.rank());
      Sizes after(x.rank());
      before[dim] = tap.firstPosition;
      after[dim] = window[i].positions - (tap.firstPosition + tap.positions);
      const Tensor placed = program.pad(part, before, after, x.constant(0), part.strides());
      total = total ? *total + placed : placed;
    }
    return total.value();
  }
  if (const auto y = readsInPlace(in, x, weight, window) ? convolveByBorders(in, x, weight, groups, window)
                                                         : std::nullopt)
    return *y;
  return isPlanar ? convolvePlanes(x, weight, groups, window) : convolvePixels(in, x, weight, groups, window);
}

}  // namespace torchgraft::ops
