#pragma once

namespace torchgraft::ops {

/// Shares its operand's memory, but has no base and counts its own versions, as `unsafe_chunk`'s results do.
inline constexpr const char* kUntracked = "torchgraft::untracked";

}  // namespace torchgraft::ops
