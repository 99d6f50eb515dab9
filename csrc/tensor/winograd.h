// Winograd's minimal filtering: `side` outputs of a window of 3, from `side` + 2 products. Along two
// dimensions, a side of 4 takes a quarter of the multiplications of a convolution.
//
// Inputs and filters are transformed, multiplied point by point, and transformed back. For a side of 4 the
// points are 0, ±5/8, ±3/2 and infinity, which round less than the textbook's 0, ±1 and ±2.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

namespace torchgraft::tensor {

struct Tensor;

/// These two work along one dimension: from 4 or 6 values to as many, and back to 2 or 4.
std::vector<Tensor> transformInputs(const std::vector<Tensor>& inputs);
std::vector<Tensor> transformProducts(const std::vector<Tensor>& products);

/// The transform of a float32 weight of sizes (outputs, inputs, 3, 3). It has sizes (points, inputs,
/// outputs).
struct WinogradFilters {
  int64_t side = 0;
  int64_t outputs = 0;
  int64_t inputs = 0;
  int64_t offset = 0;  ///< These two are the weight's.
  std::array<int64_t, 4> strides = {};

  auto operator<=>(const WinogradFilters&) const = default;

  int64_t points() const { return (side + 2) * (side + 2); }
  /// Computed in float64, and so rounded once.
  std::vector<float> transform(const float* weight) const;
};

}  // namespace torchgraft::tensor
