#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::tensor {

/// Gives a backward program the values of its forward program. It computes cheap ones again, so that a tensor
/// with a row for each edge of a graph is never saved. The others become its arguments.
class Primals {
 public:
  /// The first arguments of `backward` are those of `forward`.
  Primals(const Program& forward, Program& backward);

  Tensor operator[](int id);
  /// In the order of their arguments.
  const std::vector<int>& saved() const { return saved_; }

 private:
  void chooseSaved();
  Tensor import(int id);

  const std::vector<Node>& nodes_;
  Program& backward_;
  std::vector<bool> isSaved_;  ///< If it is needed at all.
  std::vector<int> copies_;
  std::vector<int> saved_;
};

}  // namespace torchgraft::tensor
