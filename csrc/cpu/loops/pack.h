#pragma once

#include <compare>
#include <optional>

#include "csrc/cpu/machine_model/machine_model.h"
#include "csrc/tensor/winograd.h"

namespace torchgraft::cpu {

/// Rearranges depth x columns matrices into panels of `width` columns, each contiguous and padded with zeros.
struct Packing {
  struct Axis {
    int64_t extent = 0;
    int64_t stride = 0;

    auto operator<=>(const Axis&) const = default;
  };

  DType dtype = DType::Float32;
  int64_t offset = 0;
  std::vector<Axis> depth;  ///< The last changes fastest.
  Axis columns;
  int64_t width = 0;
  std::vector<Axis> batch = {};
  std::optional<WinogradFilters> filters = {};  ///< The matrices are this transform of the source.

  auto operator<=>(const Packing&) const = default;

  int64_t bytes() const;
  void pack(const void* source, void* destination) const;
};

/// How far one step along each of the depth's axes moves in such a panel.
Sizes panelSteps(const Sizes& depth, int64_t width);

}  // namespace torchgraft::cpu
