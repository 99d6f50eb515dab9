// Reads an image at the points of a grid. Points outside it read a pixel inside, and then drop it.
#include <torch/csrc/jit/ir/constants.h>

#include "passes/ops/families.h"
#include "passes/ops/indexing.h"

namespace torchgraft::ops {
namespace {

constexpr int64_t kBilinear = 0;
constexpr int64_t kNearest = 1;
constexpr int64_t kZeros = 0;
constexpr int64_t kBorder = 1;

/// A row or a column for each point.
struct Line {
  Line(Tensor position, const Size& size)
      : isInside((position >= 0) & (position < position.constant(size))),
        index(select(isInside, position, 0).cast(DType::Int32)) {}

  Tensor isInside;
  Tensor index;
};

/// In pixels, along one dimension of the image. The sizes are (batch, 1, points).
Tensor positionsAlong(const Lowering& in, int64_t dim) {
  constexpr int64_t kLongestExactPosition = int64_t{1} << 24;
  const Size size = in.sizesOf(0)[dim];
  require(in.assumptions().guardLess(size, kLongestExactPosition), "the image is too large");
  const Sizes sizes = in.sizesOf(1);
  const Tensor shifted =
      in.program().reshape(narrow(in.operand(1), 3, 3 - dim, 1), {sizes[0], 1, sizes[1] * sizes[2]}) + 1;
  const Tensor last = shifted.constant(size - 1);
  const Tensor position = namedFlag(in, "align_corners")
                              ? shifted * (last * 0.5)
                              : mulAdd(shifted, shifted.constant(size) * 0.5, -0.5);
  // The border also takes the place of a NaN.
  return in.constant(3).toInt() == kBorder ? atMost(select(position > 0, position, 0), last) : position;
}

Tensor pixelsAt(Tensor image, const Line& row, const Line& column) {
  const Sizes sizes{image.sizes()[0], image.sizes()[1], row.index.sizes()[2]};
  IndexMap position(4, {0, Sizes(3)});
  position[0].strides[0] = position[1].strides[1] = 1;
  const Tensor pixels =
      image.program->gather(image, {sizes, position, {{2, row.index}, {3, column.index}}},
                            image.strides()[1] == 1 ? Sizes{2, 0, 1} : contiguousStrides(sizes));
  return select(row.isInside & column.isInside, pixels, 0);
}

Tensor interpolate(const Lowering& in, Tensor image) {
  const Size height = image.sizes()[2];
  const Size width = image.sizes()[3];
  const Tensor y = positionsAlong(in, 2);
  const Tensor x = positionsAlong(in, 3);
  if (in.constant(2).toInt() == kNearest)
    return pixelsAt(image, {apply(Op::Round, y), height}, {apply(Op::Round, x), width});

  const Tensor top = apply(Op::Floor, y);
  const Tensor left = apply(Op::Floor, x);
  const auto corner = [&](bool isBelow, bool isRight) {
    const Tensor weight = (isBelow ? y - top : 1 - (y - top)) * (isRight ? x - left : 1 - (x - left));
    return pixelsAt(image, {isBelow ? top + 1 : top, height}, {isRight ? left + 1 : left, width}) * weight;
  };
  Tensor total = corner(false, false);
  for (const int other : {1, 2, 3}) total = total + corner(other / 2 == 1, other % 2 == 1);
  return total;
}

int64_t manyChannels(const cpu::MachineModel& machine) {
  return 2 * machine.lowering.fewOutputChannels;
}

Tensor sample(const Lowering& in) {
  const int64_t mode = in.constant(2).toInt();
  const int64_t padding = in.constant(3).toInt();
  require(in.tensor(0).rank() == 4 && (mode == kBilinear || mode == kNearest) &&
              (padding == kZeros || padding == kBorder),
          "this sampling is left to ATen");
  Program& program = in.program();
  Tensor image = in.operand(0);
  const Sizes sizes = image.sizes();
  const Sizes grid = in.sizesOf(1);
  require(image.dtype() == in.operand(1).dtype() && product(sizes) * product(grid) != 0,
          "the operands differ in dtype, or one is empty");
  tensor::requireEqual(sizes[0], grid[0]);
  tensor::requireEqual(grid[3], 2);

  // With the channels innermost, a pixel is one load and not one for each lane. That is worth a copy of an
  // image that is interpolated densely.
  const int64_t many = manyChannels(in.machine());
  if (mode == kBilinear && image.strides()[1] != 1 && sizes[1] >= many &&
      sizes[2] * sizes[3] <= 4 * grid[1] * grid[2])
    image = program.copy(image, {3, 0, 2, 1});
  Tensor samples = interpolate(in, image);
  // Going through memory keeps that layout, whatever the reader's is.
  if (image.strides()[1] == 1 && sizes[1] >= (mode == kBilinear ? many : 2 * many))
    samples = program.restride(samples, samples.sizes(), tensor::identityMap(3));
  return program.reshape(samples, {sizes[0], sizes[1], grid[1], grid[2]});
}

/// They fill no vector, and yet make the positions and weights go through memory.
bool interpolatesFewChannels(const torch::jit::Node& node, const cpu::MachineModel& machine) {
  if (!node.input(0)->isCompleteTensor() || torch::jit::constant_as<int64_t>(node.input(2)) != kBilinear)
    return false;
  const std::vector<int64_t> sizes = graph::specOf(node.input(0)).sizes;
  return sizes.size() == 4 && sizes[1] > 1 && sizes[1] < manyChannels(machine);
}

}  // namespace

void defineGridSampling(Definer& op) {
  op("grid_sampler grid_sampler_2d")
      .set(&OpDef::hasNoDerivative)
      .shapeFromAten()
      .set(&OpDef::isAtenFaster, &interpolatesFewChannels)
      .lowersTo(sample)
      .except("volumes; bicubic; reflection; bilinear with 2 to 15 channels, where ATen is faster");
}

}  // namespace torchgraft::ops
