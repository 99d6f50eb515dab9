#include "csrc/tensor/winograd.h"

#include <algorithm>

#include "csrc/tensor/formula.h"
#include "csrc/tensor/program.h"

namespace torchgraft::tensor {
namespace {

constexpr double kNear = 0.625;
constexpr double kFar = 1.5;
constexpr double kNear2 = kNear * kNear;
constexpr double kFar2 = kFar * kFar;

using Filter = std::array<double, 3>;

/// Each row evaluates a filter at one point, over the product of that point's distances from the others.
std::vector<Filter> filterTransform(int64_t side) {
  const std::vector points =
      side == 2 ? std::vector{0.0, 1.0, -1.0} : std::vector{0.0, kNear, -kNear, kFar, -kFar};
  std::vector<Filter> rows;
  for (const double x : points) {
    double scale = 1;
    for (const double other : points) scale /= other == x ? 1 : x - other;
    rows.push_back({scale, scale * x, scale * x * x});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

/// One value for each of a few outputs. Loops over it become vector code.
constexpr int64_t kOutputs = 16;
using Line = std::array<double, kOutputs>;

Line dot(const Filter& row, const Line& a, const Line& b, const Line& c) {
  Line sum;
  for (int64_t i = 0; i < kOutputs; ++i) sum[i] = row[0] * a[i] + row[1] * b[i] + row[2] * c[i];
  return sum;
}

}  // namespace

std::vector<Tensor> transformInputs(const std::vector<Tensor>& inputs) {
  const std::vector<Tensor>& d = inputs;
  if (d.size() == 4) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto end = [&](size_t i) {
    return mulAdd(d[i], kNear2 * kFar2, mulAdd(d[i + 2], -(kNear2 + kFar2), d[i + 4]));
  };
  std::vector result{end(0)};
  for (const auto& [point, otherSquared] : {std::pair(kNear, kFar2), {kFar, kNear2}}) {
    const Tensor even = mulAdd(d[2], -otherSquared, d[4]);
    const Tensor odd = mulAdd(d[1], -otherSquared, d[3]);
    result.insert(result.end(), {mulAdd(odd, point, even), mulAdd(-odd, point, even)});
  }
  result.push_back(end(1));
  return result;
}

std::vector<Tensor> transformProducts(const std::vector<Tensor>& products) {
  const std::vector<Tensor>& m = products;
  const Tensor nearSum = m[1] + m[2];
  const Tensor nearGap = m[1] - m[2];
  if (m.size() == 4) return {m[0] + nearSum, nearGap + m[3]};
  const Tensor farSum = m[3] + m[4];
  const Tensor farGap = m[3] - m[4];
  return {m[0] + nearSum + farSum, mulAdd(nearGap, kNear, farGap * kFar),
          mulAdd(nearSum, kNear2, farSum * kFar2),
          mulAdd(nearGap, kNear2 * kNear, mulAdd(farGap, kFar2 * kFar, m[5]))};
}

std::vector<float> WinogradFilters::transform(const float* weight) const {
  const std::vector<Filter> rows = filterTransform(side);
  std::vector<float> result(points() * inputs * outputs);
  for (int64_t input = 0; input < inputs; ++input) {
    for (int64_t first = 0; first < outputs; first += kOutputs) {
      const int64_t count = std::min(kOutputs, outputs - first);
      std::array<Line, 9> taps{};
      for (int64_t output = 0; output < count; ++output) {
        const float* filter = weight + offset + (first + output) * strides[0] + input * strides[1];
        for (int64_t i = 0; i < 9; ++i) taps[i][output] = filter[i / 3 * strides[2] + i % 3 * strides[3]];
      }
      for (int64_t point = 0; const Filter& down : rows) {
        const auto column = [&](size_t j) { return dot(down, taps[j], taps[3 + j], taps[6 + j]); };
        const std::array half{column(0), column(1), column(2)};
        for (const Filter& across : rows) {
          const Line line = dot(across, half[0], half[1], half[2]);
          std::copy_n(line.begin(), count, &result[(point++ * inputs + input) * outputs + first]);
        }
      }
    }
  }
  return result;
}

}  // namespace torchgraft::tensor
