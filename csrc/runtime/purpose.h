#pragma once

#include "csrc/graph/modes.h"
#include "csrc/ops/lowering.h"

namespace torchgraft::runtime {

/// What a plan is wanted for.
struct Purpose {
  bool recordsGradients = false;
  const ops::GradientRequest* request = nullptr;  ///< For a backward. Equal ones have one address.

  graph::Gradients gradients() const {
    using enum graph::Gradients;
    return request != nullptr ? Computed : recordsGradients ? Recorded : None;
  }
  /// For a signature.
  int64_t number() const {
    return request != nullptr ? reinterpret_cast<intptr_t>(request) : (recordsGradients ? 1 : 0);
  }
};

}  // namespace torchgraft::runtime
