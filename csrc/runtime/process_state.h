#pragma once

#include <ATen/Context.h>

#include "csrc/graph/modes.h"

namespace torchgraft::runtime {

/// So many values take the settings that belong to a thread: flushing, and the dtype of autocast.
inline constexpr int64_t kThreadStates = 256;

/// The settings that decide the types of results, and the one that decides some values.
inline int64_t processState() {
  const graph::Modes modes = graph::Modes::real();
  const at::Context& context = at::globalContext();
  auto state = static_cast<int64_t>(modes.defaultDtype);
  for (const bool isOn :
       {context.userEnabledMkldnn(), context.userEnabledFlashSDP(), context.userEnabledMathSDP()})
    state = 2 * state + (isOn ? 1 : 0);
  const auto autocast = static_cast<int64_t>(modes.autocast.value_or(at::ScalarType::Undefined));
  return state * kThreadStates + 2 * autocast + (modes.flushesSubnormals ? 1 : 0);
}

/// Whether an earlier processState() still holds. This may be another thread than the calling one.
inline bool isCurrent(int64_t state) {
  return state / kThreadStates == processState() / kThreadStates;
}

}  // namespace torchgraft::runtime
