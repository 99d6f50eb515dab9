// The settings that a plan is made for. The host may change the real ones while another thread compiles.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

/// How far a plan goes with the gradients of a call.
enum class Gradients : uint8_t {
  None,
  Recorded,  ///< Its results require them where ATen's would.
  Computed,  ///< It also has a backward.
};

struct Modes {
  at::ScalarType defaultDtype = at::kFloat;
  bool flushesSubnormals = false;
  std::optional<at::ScalarType> autocast;  ///< The dtype of CPU autocast, while that is on.
  Gradients gradients = Gradients::None;

  /// Those of this thread, now.
  static Modes real();
  /// Those of this thread's innermost AssumedModes, or else the real ones.
  static Modes assumed();
};

inline bool isAutocastOn() {
  return !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU);
}

class AssumedModes {
 public:
  explicit AssumedModes(Modes modes);
  AssumedModes(const AssumedModes&) = delete;
  AssumedModes& operator=(const AssumedModes&) = delete;
  ~AssumedModes();

 private:
  std::optional<Modes> outer_;
};

/// No fault: a later call compiles again.
struct ModesChanged : std::exception {};

/// ATen knows only the real default dtype. Throws ModesChanged if that gave the node's `result` another
/// dtype than the assumed one would have.
void requireAssumedDefault(const torch::jit::Node& node, at::ScalarType result);

}  // namespace torchgraft::graph
