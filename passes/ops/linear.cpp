// Matrix products.
#include "passes/ops/linear.h"

#include <ATen/ExpandUtils.h>

#include "csrc/ops/widening.h"
#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

TensorSpec productShape(const TensorSpec& left, const TensorSpec& right) {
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
TensorSpec matmulShape(const Operands& operands) {
  const TensorSpec left = operands.tensor(0);
  const TensorSpec right = operands.tensor(1);
  TensorSpec result = productShape(left, right);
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
  return productShape(left, right);
}

TensorSpec withBias(TensorSpec result, const TensorSpec& bias) {
  require(bias.dtype == result.dtype && bias.device == result.device, "the bias differs in dtype or device");
  require(at::is_expandable_to(bias.sizes, result.sizes), "the bias does not broadcast to the product");
  result.requiresGrad |= bias.requiresGrad;
  return result;
}

TensorSpec linearShape(const Operands& operands) {
  TensorSpec weight = operands.tensor(1);
  require(weight.rank() <= 2, "the weight has more than two dimensions");
  std::ranges::reverse(weight.sizes);
  TensorSpec result = productShape(operands.tensor(0), weight);
  if (operands.isNone(2)) return result;
  // With any other bias, whether ATen raises depends on which of its paths the strides select.
  const TensorSpec bias = operands.tensor(2);
  require(weight.rank() == 2 && (bias.rank() <= 1 || result.rank() == 2), "the bias is not a vector");
  return withBias(std::move(result), bias);
}

TensorSpec addmmShape(const Operands& operands) {
  require(c10::isFloatingType(operands.tensor(0).dtype), "addmm is compiled only for floats");
  requireNumbersFit(operands, operands.tensor(0).dtype);
  return withBias(productOfRank(operands.tensor(1), operands.tensor(2), 2), operands.tensor(0));
}

/// Of factors that were widened from bfloat16, if the right one has neighbours along the depth side by side.
std::optional<Tensor> multiplyPairs(Tensor left, Tensor right) {
  Program& program = *left.program;
  const Size depth = left.sizes().back();
  if (depth == 0 || depth % 2 != 0 || right.strides().end()[-2] != 1) return std::nullopt;
  auto rows = program.beforeWidening(left);
  const auto columns = program.beforeWidening(right);
  if (!rows || !columns) return std::nullopt;
  if (rows->strides().back() != 1) rows = program.copy(*rows, contiguousStrides(rows->sizes()));
  return program.matmul(*rows, *columns);
}

Tensor matmul(const Lowering& in) {
  require(isFloat(in.resultType()), "integer matmul is left to ATen");
  Program& program = in.program();
  Tensor left = in.operand(0);
  Tensor right = in.operand(1);
  if (left.rank() == 1) left = program.reshape(left, {1, left.sizes()[0]});
  if (right.rank() == 1) right = program.reshape(right, {right.sizes()[0], 1});
  // A product of pairs flushes subnormal numbers. ATen does so only in bfloat16, and above this size.
  constexpr int64_t kLargestWidenedByAten = int64_t{16} * 16 * 16;
  const bool mayPair = in.machine().hasPairProducts && standsForBfloat16(in.node().input(1)) &&
                       product(left.sizes()) * right.sizes().back() > kLargestWidenedByAten;
  const auto paired = mayPair ? multiplyPairs(left, right) : std::nullopt;
  return in.withResultRank(paired ? *paired : multiplyMatrices(in, left, right));
}

/// A long vector times a few columns, which fill no vector evenly.
bool isLongAndNarrow(const torch::jit::Node& node, const cpu::MachineModel& machine) {
  if (!node.input(0)->isCompleteTensor() || !node.input(1)->isCompleteTensor()) return false;
  const TensorSpec right = graph::specOf(node.input(1));
  return right.rank() == 2 && c10::multiply_integers(graph::specOf(node.input(0)).sizes) == right.sizes[0] &&
         4 * right.sizes[0] >= machine.lowering.longReduction && right.strides[1] == 1 &&
         right.sizes[1] < machine.lowering.fewOutputChannels &&
         !std::has_single_bit(static_cast<uint64_t>(right.sizes[1])) &&
         node.input(1)->node()->kind() != c10::prim::Constant;
}

Expr linear(const Decomposition& in) {
  const Expr product = call("matmul", in[0], call("t", in[1]));
  return in.isNone(2) ? product : product + in[2];
}

/// ATen skips a term whose factor is zero, NaN and all. It also skips an empty product, which a factor that
/// is not finite would turn into NaN.
Expr addProduct(const Decomposition& in) {
  const at::Scalar beta = namedConstant(in, "beta").toScalar();
  const at::Scalar alpha = namedConstant(in, "alpha").toScalar();
  require(!alpha.equal(0) && std::isfinite(std::abs(alpha.toComplexDouble())), "alpha is 0 or not finite");
  const Expr product = call("matmul", in[1], in[2]);
  if (beta.equal(1) && alpha.equal(1)) return product + in[0];
  return beta.equal(0) ? product * in.named("alpha")
                       : addScaled(product * in.named("alpha"), in[0], in.named("beta"));
}

/// The addend may broadcast to the product, but not the other way round.
void guardAddend(torch::jit::Node& node, symbolic::SizeTracker& tracker) {
  tracker.guardOperandValues(node);
  Sizes sizes = tracker.sizesOf(node.input(1));
  sizes.back() = tracker.sizesOf(node.input(2)).back();
  tracker.guardEndsWith(sizes, tracker.sizesOf(node.input(0)));
}

Tensor cross(const Lowering& in) {
  require(!in.isNone(2), "no dimension is given");
  const int64_t dim = in.dim(2);
  for (const size_t side : {0, 1}) tensor::requireEqual(in.sizesOf(side)[dim], 3);
  const auto part = [&](size_t side, int64_t i) { return narrow(in[side], dim, i % 3, 1); };
  std::vector<Tensor> parts;
  for (int64_t i = 0; i < 3; ++i) {
    const Tensor a = part(0, i + 1);
    const Tensor b = part(1, i + 2);
    const Tensor rest = -(part(0, i + 2) * part(1, i + 1));
    parts.push_back(isFloat(a.dtype()) ? mulAdd(a, b, rest) : a * b + rest);
  }
  return in.program().concat(parts, dim, tensor::asSizes(in.result().strides));
}

}  // namespace

Tensor multiplyMatrices(const Lowering& in, Tensor left, Tensor right) {
  // Keys that many tiles of queries will read are transposed once, not by each tile.
  const Size rows = left.sizes().end()[-2];
  const Sizes sizes = right.sizes();
  const Size& depth = sizes.end()[-2];
  const Size& columns = sizes.back();
  const bool hasManyRows =
      rows > in.machine().lowering.manyRows || (!rows.isConstant() && !columns.isConstant());
  if (hasManyRows && depth > 1 && columns != 1 && product(sizes) > depth * columns &&
      right.strides().back() > 1)
    right = in.program().copy(right, contiguousStrides(sizes));
  return in.program().matmul(left, right);
}

void defineProducts(Definer& op) {
  op("cross linalg_cross").shapeFromAten().lowersTo(cross);
  op("cross").except("no dimension");
  op("matmul")
      .shape(matmulShape)
      .lowersTo(matmul)
      .except("integers, also in the operators that come down to it");
  op("mm")
      .shape([](const Operands& in) { return productOfRank(in.tensor(0), in.tensor(1), 2); })
      .decomposesTo("matmul(self, mat2)");
  op("bmm")
      .shape([](const Operands& in) { return productOfRank(in.tensor(0), in.tensor(1), 3); })
      .decomposesTo("matmul(self, mat2)");
  op("matmul mm").set(&OpDef::isAtenFaster, &isLongAndNarrow);
  op("linear").shape(linearShape).decomposesTo(linear);
  op("addmm").shape(addmmShape).set(&OpDef::fixedNumbers, std::vector<std::string>{"beta", "alpha"});
  op("baddbmm").shapeFromAten();
  op("addmm baddbmm")
      .set(&OpDef::guardChecks, &guardAddend)
      .decomposesTo(addProduct)
      .except("an `alpha` that is 0 or not finite");
}

}  // namespace torchgraft::ops
