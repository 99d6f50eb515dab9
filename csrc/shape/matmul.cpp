#include <ATen/ExpandUtils.h>

#include "csrc/shape/promotion.h"
#include "csrc/shape/registry.h"

namespace torchgraft::shape {
namespace {

TensorSpec product(const TensorSpec& left, const TensorSpec& right) {
  require(left.rank() > 0 && right.rank() > 0, "a factor has no dimensions");
  require(left.dtype == right.dtype && left.device == right.device, "the factors differ in dtype or device");
  require(left.dtype != at::kBool, "matmul is not defined for bool");
  require(left.sizes.back() == right.sizes[std::max<int64_t>(right.rank() - 2, 0)], "the inner sizes differ");
  const auto batch = [](const TensorSpec& factor) {
    return at::IntArrayRef(factor.sizes).slice(0, std::max<int64_t>(factor.rank() - 2, 0));
  };
  std::vector<int64_t> sizes = at::infer_size(batch(left), batch(right));
  if (left.rank() > 1) sizes.push_back(left.sizes[left.rank() - 2]);
  if (right.rank() > 1) sizes.push_back(right.sizes.back());
  TensorSpec result = left.withSizes(sizes);
  result.requiresGrad |= right.requiresGrad;
  return result;
}

/// Where a matrix that requires gradients meets a batch, ATen computes the transpose, and turns it back. That
/// shows in the strides unless it needs a copy.
TensorSpec matmul(const Operands& operands) {
  const TensorSpec left = operands.tensor(0);
  const TensorSpec right = operands.tensor(1);
  TensorSpec result = product(left, right);
  const bool isMatrix = left.rank() == 2 ||
                        (left.rank() == 3 && right.rank() == 3 && left.sizes[0] == 1 && right.sizes[0] != 1);
  if (!left.requiresGrad || !isMatrix || right.rank() < 3) return result;
  std::vector<int64_t> sizes = result.sizes;
  std::iter_swap(sizes.end() - 1, sizes.end() - 2);
  TensorSpec turned = result;
  turned.strides = result.withSizes(sizes).strides;
  std::iter_swap(turned.strides.end() - 1, turned.strides.end() - 2);
  return metaTensor(turned).is_contiguous() ? turned : result;
}

TensorSpec productOfRank(const TensorSpec& left, const TensorSpec& right, int64_t rank) {
  require(left.rank() == rank && right.rank() == rank, "a factor has the wrong rank");
  require(rank == 2 || left.sizes[0] == right.sizes[0], "the batch sizes differ");
  return product(left, right);
}

TensorSpec withBias(TensorSpec result, const TensorSpec& bias) {
  require(bias.dtype == result.dtype && bias.device == result.device, "the bias differs in dtype or device");
  require(at::is_expandable_to(bias.sizes, result.sizes), "the bias does not broadcast to the product");
  result.requiresGrad |= bias.requiresGrad;
  return result;
}

TensorSpec linear(const Operands& operands) {
  TensorSpec weight = operands.tensor(1);
  require(weight.rank() <= 2, "the weight has more than two dimensions");
  std::ranges::reverse(weight.sizes);
  TensorSpec result = product(operands.tensor(0), weight);
  if (operands.isNone(2)) return result;
  // With any other bias, whether ATen raises depends on which of its paths the strides select.
  const TensorSpec bias = operands.tensor(2);
  require(weight.rank() == 2 && (bias.rank() <= 1 || result.rank() == 2), "the bias is not a vector");
  return withBias(std::move(result), bias);
}

TensorSpec addmm(const Operands& operands) {
  require(c10::isFloatingType(operands.tensor(0).dtype), "addmm is compiled only for floats");
  requireNumbersFit(operands, operands.tensor(0).dtype);
  return withBias(productOfRank(operands.tensor(1), operands.tensor(2), 2), operands.tensor(0));
}

}  // namespace

void addMatmulFunctions(Table& table) {
  table.add("matmul", single(matmul));
  table.add("mm", single([](const Operands& in) { return productOfRank(in.tensor(0), in.tensor(1), 2); }));
  table.add("bmm", single([](const Operands& in) { return productOfRank(in.tensor(0), in.tensor(1), 3); }));
  table.add("linear", single(linear));
  table.add("addmm", single(addmm));
}

}  // namespace torchgraft::shape
