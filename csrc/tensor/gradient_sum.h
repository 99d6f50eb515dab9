#pragma once

#include "csrc/tensor/program.h"

namespace torchgraft::tensor {

/// The gradient of one tensor, while its users add to it.
class GradientSum {
 public:
  explicit GradientSum(Sizes sizes) : sizes_(std::move(sizes)) {}

  void add(Tensor whole) { whole_ = whole_ ? *whole_ + whole : whole; }
  void addAt(const Selection& selection, Tensor values);
  /// The gradient of a view at `indices`. It may have size 1 where those ignore a dimension.
  void addThrough(const IndexMap& indices, Tensor gradient);

  /// Null if nothing was added.
  std::optional<Tensor> take();

 private:
  /// Returns false unless the view covers a box of the tensor.
  bool addBox(const IndexMap& indices, Tensor gradient);
  /// Null unless the boxes are slabs along one dimension that evidently do not overlap.
  std::optional<Tensor> joinedBoxes() const;

  Sizes sizes_;
  std::optional<Tensor> whole_;
  std::map<std::pair<Sizes, Sizes>, Tensor> boxes_;  ///< By their origins and sizes.
};

}  // namespace torchgraft::tensor
