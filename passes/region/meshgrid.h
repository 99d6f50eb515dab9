#pragma once

#include "csrc/symbolic/tracker.h"

namespace torchgraft::passes {

/// Inserts the views that a `meshgrid` node makes of its `vectors`.
std::vector<torch::jit::Value*> expandToGrid(const torch::jit::Node& node,
                                             std::vector<torch::jit::Value*> vectors,
                                             symbolic::SizeTracker& tracker);

}  // namespace torchgraft::passes
