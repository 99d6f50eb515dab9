#include <ATen/Context.h>

#include "passes/ops/convolve.h"
#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

/// Without MKLDNN, and in three dimensions, the sizes and the thread count decide whether a convolution keeps
/// the channels last.
void requireStableLayout(const Operands& operands) {
  for (const size_t position : {0, 1}) {
    const at::MemoryFormat format = metaTensor(operands.tensor(position)).suggest_memory_format();
    require(format == at::MemoryFormat::Contiguous ||
                (format == at::MemoryFormat::ChannelsLast && at::globalContext().userEnabledMkldnn()),
            "the layout of the result depends on which kernel ATen picks");
  }
}

Tensor convolution(const Lowering& in) {
  const Tensor weight = in.operand(1);
  const auto lengths = c10::fmap(weight.sizes(), [&](const Size& size) { return in.fixed(size); });
  const int64_t groups = namedConstant(in, "groups").toInt();
  const bool isTransposed =
      namedFlag(in, "transposed") || in.node().schema().name().starts_with("aten::conv_transpose");
  const Tensor x = batched(in, lengths.size() - 2);
  require(product(weight.sizes()) != 0, "the weight is empty");
  tensor::requireEqual(x.sizes()[1], isTransposed ? lengths[0] : lengths[1] * groups);
  Window window;
  for (size_t dim = 2; dim < lengths.size() && !isTransposed; ++dim)
    window.push_back(windowAxis(in, dim - 2, x.sizes()[dim], lengths[dim], 1));

  const Tensor y =
      isTransposed ? convolveTransposed(in, x, weight, groups) : convolve(in, x, weight, groups, window);
  if (in.isNone(2)) return in.withResultRank(y);
  Sizes perChannel(lengths.size() - 1, 1);
  perChannel[0] = y.sizes()[1];
  return in.withResultRank(y + in.program().reshape(in[2], perChannel));
}

/// ATen's fused kernel trusts that there is one length for each slice.
void requireLengthOfEachSlice(const Operands& operands) {
  const TensorSpec direction = operands.tensor(0);
  const int64_t dim = operands.constant(2).toInt();
  require(dim >= 0 && dim < direction.rank() && direction.rank() > 1, "the whole weight has one norm");
  std::vector<int64_t> sizes(direction.rank(), 1);
  sizes[dim] = direction.sizes[dim];
  require(operands.tensor(1).sizes == sizes && c10::multiply_integers(direction.sizes) > 0,
          "the lengths do not fit the weight");
}

Tensor weightNorm(const Lowering& in) {
  require(isFloat(in.resultType()), "the weight is not of floats");
  const int64_t kept = in.dim(2);
  tensor::requireEqual(in.sizesOf(0)[kept], in.sizesOf(1)[kept]);
  Dims dims = range(0, in.tensor(0).rank());
  std::erase(dims, kept);
  return in[0] * (in[1] / tensor::apply(Op::Sqrt, in.reduce(tensor::Reducer::Sum, in[0] * in[0], dims)));
}

}  // namespace

void defineConvolutions(Definer& op) {
  op("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding convolution _convolution "
     "_convolution.deprecated _convolution_mode conv_transpose1d conv_transpose2d.input "
     "conv_transpose3d.input")
      .shapeFromAten(requireStableLayout)
      .lowersTo(convolution)
      .set(&OpDef::hasNoDerivative)
      .except("integers; channels-last in three dimensions, or with MKLDNN switched off");
  op("_weight_norm").shapeFromAten(requireLengthOfEachSlice).lowersTo(weightNorm).except("`dim=None`");
}

}  // namespace torchgraft::ops
