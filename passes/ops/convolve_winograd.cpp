// A dense 3x3 convolution as one matrix product for each point of Winograd's transform. The scheduler chains
// those with the transforms on either side.
#include "csrc/graph/counting_weight.h"
#include "passes/ops/convolve.h"

namespace torchgraft::ops {
namespace {

using Square = std::vector<std::vector<Tensor>>;

/// Of an output tile. 0 if a plain convolution is as fast.
int64_t chooseSide(const Lowering& in, Tensor x, Tensor weight, const Window& window) {
  const cpu::MachineModel& machine = in.machine();
  const auto lanes = machine.lanes(DType::Float32);
  const auto inputs = static_cast<double>(weight.sizes()[1].constant());
  const auto outputs = static_cast<double>(tensor::roundUp(weight.sizes()[0].constant(), lanes));
  const auto cyclesOf = [&](int64_t side) {
    auto tiles = static_cast<double>(x.sizes()[0].typical());
    for (const WindowAxis& axis : window)
      tiles *= static_cast<double>(tensor::ceilDiv(axis.positions.typical(), side));
    const auto points = static_cast<double>(side == 1 ? 1 : (side + 2) * (side + 2));
    const double depth = side == 1 ? 9 * inputs : inputs;
    const double products = (depth + machine.winograd.productStart) * outputs / 2;
    const double transforms =
        side == 1 ? 0 : machine.winograd.point * (std::max<double>(inputs, lanes) + outputs);
    return points * (tiles * (products + transforms) / lanes +
                     depth * outputs * sizeof(float) * machine.winograd.weightByte);
  };
  const int64_t best = cyclesOf(4) * 1.05 < cyclesOf(2) ? 4 : 2;
  return cyclesOf(best) * machine.winograd.leastGain < cyclesOf(1) ? best : 0;
}

/// Applies `transform` down each column, and then along each row.
Square bothWays(Square square, std::vector<Tensor> (*transform)(const std::vector<Tensor>&)) {
  for (int pass = 0; pass < 2; ++pass) {
    Square turned;
    for (size_t j = 0; j < square.front().size(); ++j)
      turned.push_back(transform(c10::fmap(square, [&](const std::vector<Tensor>& row) { return row[j]; })));
    square = std::move(turned);
  }
  return square;
}

/// From windows of sizes (batch, tiles down, tiles across, inputs, length, length), to (points, batch, tiles
/// down, tiles across, inputs).
Tensor transformedWindows(Tensor windows) {
  Program& program = *windows.program;
  Sizes sizes = windows.sizes();
  const int64_t length = sizes.back().constant();
  sizes.resize(4);
  sizes.insert(sizes.begin(), 1);
  Square pixels(length);
  for (int64_t i = 0; i < length * length; ++i)
    pixels[i / length].push_back(
        program.reshape(narrow(narrow(windows, 4, i / length, 1), 5, i % length, 1), sizes));
  std::vector<Tensor> points;
  for (const std::vector<Tensor>& row : bothWays(pixels, tensor::transformInputs))
    points.insert(points.end(), row.begin(), row.end());
  return program.concat(points, 0, Sizes(sizes.size()));
}

/// From sums of sizes (points, batch, tiles down, tiles across, outputs), to an image of whole tiles.
Tensor imageOf(Tensor sums, int64_t side) {
  Program& program = *sums.program;
  const Sizes all = sums.sizes();
  const int64_t length = side + 2;
  Square points(length);
  for (int64_t i = 0; i < length * length; ++i)
    points[i / length].push_back(
        program.reshape(narrow(sums, 0, i, 1), {all[1], all[2], 1, all[3], 1, all[4]}));
  const Square square = bothWays(points, tensor::transformProducts);
  std::vector<Tensor> pixels;
  std::vector<Sizes> origins;
  for (int64_t i = 0; i < side * side; ++i) {
    pixels.push_back(square[i / side][i % side]);
    origins.push_back({0, 0, i / side, 0, i % side, 0});
  }
  // The transforms would spread NaN, infinity or an overflow over a whole tile. Each reaches one of its
  // corners.
  const Tensor corners =
      (square.front().front() + square.front().back()) + (square.back().front() + square.back().back());
  pixels.back() = require(abs(corners) < 1e30, pixels.back());
  const Tensor tiles =
      program.assemble(pixels, origins, {all[1], all[2], side, all[3], side, all[4]}, Sizes(6));
  return program.reshape(tiles, {all[1], all[2] * side, all[3] * side, all[4]});
}

}  // namespace

std::optional<Tensor> convolveByWinograd(const Lowering& in, Tensor x, Tensor weight, const Window& window) {
  const auto isDense = [](const WindowAxis& axis) {
    return axis.length == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (window.size() != 2 || !std::ranges::all_of(window, isDense) || x.dtype() != DType::Float32 ||
      in.isDifferentiated() || weight.sizes()[0] <= in.machine().lowering.fewOutputChannels)
    return std::nullopt;
  const int64_t side = chooseSide(in, x, weight, window);
  const auto hasOneTile = [&](const WindowAxis& axis) {
    return in.assumptions().exampleOf(axis.positions) <= side;
  };
  const std::optional<at::Tensor> constant = in.constantBehind(weight);
  if (side == 0 || std::ranges::any_of(window, hasOneTile) || (constant && graph::countsPixels(*constant)))
    return std::nullopt;
  const std::optional<Tensor> filters = in.winogradFilters(weight, side);
  if (!filters) return std::nullopt;

  Program& program = in.program();
  Window tiles = window;
  for (WindowAxis& axis : tiles) {
    const Size count = in.extent(in.divide(axis.positions + (side - 1), side));
    const Size overhang = count * side - axis.positions;
    axis = {
        side + 2, side, 1, axis.before, axis.after + (overhang.isConstant() ? overhang.constant() : side - 1),
        count};
  }
  x = program.permute(x, channelsLast(4));
  if (x.strides().back() != 1) x = program.copy(x, contiguousStrides(x.sizes()));
  const Tensor points = transformedWindows(windowsOf(x, x.constant(0), tiles, 1));

  Sizes all = points.sizes();
  const Size outputs = weight.sizes()[0];
  all.insert(all.end() - 1, 1);
  const Tensor left = program.reshape(points, all);
  all[4] = outputs;
  const Tensor right =
      program.reshape(program.permute(*filters, {0, 2, 1}), {all[0], 1, 1, 1, outputs, all[5]});
  const Tensor y =
      imageOf(program.contract(program.broadcast(left, all), program.broadcast(right, all), 1), side);
  return program.permute(narrow(narrow(y, 1, 0, window[0].positions), 2, 0, window[1].positions),
                         channelsFirst(4));
}

}  // namespace torchgraft::ops
