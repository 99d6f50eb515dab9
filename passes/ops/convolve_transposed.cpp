// The positions of a transposed convolution's result fall into as many phases as it has steps in a stride.
// Each phase is an ordinary convolution with some of the taps, in reverse order. No zero is ever multiplied.
#include <numeric>

#include "csrc/ops/shapes.h"
#include "passes/ops/convolve.h"

namespace torchgraft::ops {
namespace {

/// Each is a kernel.
constexpr int64_t kMaxConvolutions = 16;

/// Neighbouring phases whose taps meet the same elements, and which so differ only in their weights.
struct Phases {
  int64_t first = 0;
  int64_t count = 1;
  int64_t taps = 0;
  int64_t lastTap = 0;  ///< Of the first phase.
  int64_t lag = 0;      ///< From a position back to the element that the last tap meets.
};

struct Axis {
  int64_t stride;
  int64_t tapStep;        ///< Between the taps of a phase,
  int64_t dilation;       ///< and between the elements that they meet.
  int64_t firstPosition;  ///< The first that the padding leaves of any phase,
  int64_t endPosition;    ///< and the one after the last, counted from the end of the operand.
  int64_t cropped;        ///< Of the first position's phases.
  Size resultSize;
  std::vector<Phases> groups = {};
};

Axis axisOf(const Lowering& in, size_t dim, const Size& size, int64_t length, bool mergesPhases) {
  const int64_t stride = option(in, "stride", dim, 1);
  const int64_t dilation = option(in, "dilation", dim, 1);
  const int64_t padding = option(in, "padding", dim, 0);
  const int64_t common = std::gcd(stride, dilation);
  const int64_t extra =
      (length - 1) * dilation + option(in, "output_padding", dim, 0) + 1 - stride - 2 * padding;
  const int64_t end = padding + extra;
  Axis axis{stride,
            stride / common,
            dilation / common,
            padding / stride,
            end > 0 ? tensor::ceilDiv(end, stride) : end / stride,
            padding % stride,
            in.extent(size * stride + extra)};
  for (int64_t phase = 0; phase < stride; ++phase) {
    Phases own{phase};
    for (int64_t tap = 0; tap < length; ++tap) {
      if (tap * dilation % stride == phase) own = {phase, 1, own.taps + 1, tap, tap * dilation / stride};
    }
    Phases* last = axis.groups.empty() ? nullptr : &axis.groups.back();
    if (last != nullptr && own.taps == last->taps &&
        (own.taps == 0 ||
         (mergesPhases && own.lag == last->lag && own.lastTap == last->lastTap + last->count))) {
      ++last->count;
    } else {
      axis.groups.push_back(own);
    }
  }
  return axis;
}

/// As an ordinary convolution's, whose outputs are (groups, phases..., outputs of a group).
Tensor weightOf(Tensor weight, int64_t groups, const std::vector<Axis>& axes,
                const std::vector<Phases>& chosen) {
  const size_t dims = axes.size();
  const Size inputs = weight.sizes()[0] / groups;
  Sizes sizes{groups};
  for (const Phases& phases : chosen) sizes.emplace_back(phases.count);
  sizes.push_back(weight.sizes()[1]);
  Sizes merged{product(sizes), inputs};
  for (const Phases& phases : chosen) merged.emplace_back(phases.taps);
  sizes.insert(sizes.end(), merged.begin() + 1, merged.end());

  IndexMap indices(dims + 2, {0, Sizes(sizes.size())});
  indices[0].strides[0] = inputs;
  indices[0].strides[dims + 2] = indices[1].strides[dims + 1] = 1;
  for (size_t i = 0; i < dims; ++i) {
    indices[2 + i].offset = chosen[i].lastTap;
    indices[2 + i].strides[1 + i] = 1;
    indices[2 + i].strides[dims + 3 + i] = -axes[i].tapStep;
  }
  weight = weight.program->view(weight, sizes, indices);
  if (merged[0] == sizes[dims + 1]) return weight.program->reshape(weight, merged);
  return weight.program->reshape(copyWithOutputsLast(weight, dims + 2), merged);
}

/// (batch, positions and phases of each dimension..., groups, outputs of a group)
Tensor convolvePhases(const Lowering& in, Tensor x, Tensor weight, int64_t groups,
                      const std::vector<Axis>& axes, const std::vector<Phases>& chosen) {
  Program& program = *x.program;
  const size_t dims = axes.size();
  Window window;
  Sizes sizes{x.sizes()[0], groups};
  for (const Phases& phases : chosen) sizes.emplace_back(phases.count);
  sizes.push_back(weight.sizes()[1]);
  std::vector<size_t> order{0};
  bool isEmpty = false;
  for (size_t i = 0; i < dims; ++i) {
    const Axis& axis = axes[i];
    const Size size = x.sizes()[i + 2];
    const int64_t before = chosen[i].lag - axis.firstPosition;
    const int64_t after = axis.endPosition - (chosen[i].lag - axis.dilation * (chosen[i].taps - 1));
    sizes.push_back(in.extent(size + (axis.endPosition - axis.firstPosition)));
    window.push_back({chosen[i].taps, 1, axis.dilation, std::max<int64_t>(before, 0),
                      std::max<int64_t>(after, 0), sizes.back()});
    order.insert(order.end(), {dims + 3 + i, 2 + i});
    isEmpty = isEmpty || chosen[i].taps == 0 || !in.assumptions().guardLess(-before, size);
    if (before < 0 && !isEmpty) x = narrow(x, static_cast<int64_t>(i) + 2, -before, in.extent(size + before));
  }
  order.insert(order.end(), {1, dims + 2});
  if (isEmpty) return program.permute(program.broadcast(x.constant(0), sizes), order);
  return program.permute(
      program.reshape(convolve(in, x, weightOf(weight, groups, axes, chosen), groups, window), sizes), order);
}

}  // namespace

Tensor convolveTransposed(const Lowering& in, Tensor x, Tensor weight, int64_t groups) {
  Program& program = *x.program;
  const size_t dims = x.rank() - 2;
  // A phase of its own can use a packed weight. Several at once need a copy of it in each call.
  int64_t allPhases = 1;
  for (size_t i = 0; i < dims; ++i) allPhases *= option(in, "stride", i, 1);
  const bool mergesPhases = !weight.isFrozen() || groups > 1 || allPhases > kMaxConvolutions / 2;
  std::vector<Axis> axes;
  int64_t count = 1;
  for (size_t i = 0; i < dims; ++i) {
    axes.push_back(axisOf(in, i, x.sizes()[i + 2], weight.sizes()[i + 2].constant(), mergesPhases));
    count *= std::ssize(axes.back().groups);
  }
  require(count <= kMaxConvolutions, "the stride and the dilation make too many phases");

  std::vector<Tensor> parts;
  std::vector<Sizes> origins;
  for (int64_t number = 0; number < count; ++number) {
    std::vector<Phases> chosen;
    Sizes& origin = origins.emplace_back(2 * dims + 3);
    for (int64_t rest = number; const Axis& axis : axes) {
      chosen.push_back(axis.groups[rest % std::ssize(axis.groups)]);
      origin[2 * chosen.size()] = chosen.back().first;
      rest /= std::ssize(axis.groups);
    }
    parts.push_back(convolvePhases(in, x, weight, groups, axes, chosen));
  }

  Sizes sizes = parts.front().sizes();
  Sizes merged{sizes[0]};
  for (size_t i = 0; i < dims; ++i) {
    sizes[2 * i + 2] = axes[i].stride;
    merged.push_back(sizes[2 * i + 1] * axes[i].stride);
  }
  merged.push_back(weight.sizes()[1] * groups);
  Tensor y = program.reshape(
      count == 1 ? parts.front() : program.assemble(parts, origins, sizes, contiguousStrides(sizes)), merged);
  for (size_t i = 0; i < dims; ++i)
    y = narrow(y, static_cast<int64_t>(i) + 1, axes[i].cropped, axes[i].resultSize);
  return program.permute(y, channelsFirst(dims + 2));
}

}  // namespace torchgraft::ops
