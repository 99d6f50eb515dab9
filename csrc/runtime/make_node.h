#pragma once

#include <torch/csrc/autograd/function.h>

namespace torchgraft::runtime {

/// Versions of PyTorch hold autograd's nodes by different pointers.
using NodePtr = decltype(torch::autograd::Edge::function);

template <class T, class Pointer = NodePtr, class... Arguments>
auto makeNode(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return std::make_shared<T>(std::forward<Arguments>(arguments)...);
  } else {
    return c10::make_intrusive<T>(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace torchgraft::runtime
