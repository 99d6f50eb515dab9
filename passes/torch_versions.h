// Where the supported versions of PyTorch give different answers. ATen is asked, so no number is listed.
#pragma once

#include <ATen/ops/ones.h>

#include <cmath>

#include "csrc/shape/spec.h"

namespace torchgraft::passes {

/// PyTorch 2.8 returns `x` for clamp(x, min=nan), and 2.14 returns NaN.
inline bool clampIgnoresLoneNanBound() {
  static const bool ignores = [] {
    const shape::AskingAten asking;
    return !std::isnan(*at::ones({1}, at::kDouble).clamp(NAN).const_data_ptr<double>());
  }();
  return ignores;
}

}  // namespace torchgraft::passes
