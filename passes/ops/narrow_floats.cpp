// Which operators are compiled on bfloat16 and float16.
#include <ATen/Context.h>

#include "csrc/ops/untracked.h"
#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

/// `set_float32_matmul_precision("medium")` lets ATen multiply float32 matrices in bfloat16.
bool mayMultiplyInBfloat16() {
  try {
    return at::globalContext().float32MatmulPrecision() == at::Float32MatmulPrecision::MEDIUM;
  } catch (const c10::Error&) {  // The host has also set the precision of one back end.
    return false;
  }
}

bool hasManyBfloat16Rows(const torch::jit::Node& node, const cpu::MachineModel& machine) {
  const torch::jit::Value* result = node.outputs().front();
  if (!result->isCompleteTensor()) return false;
  const TensorSpec spec = graph::specOf(result);
  if (spec.rank() < 2) return false;
  const bool isConvolution = node.schema().argumentIndexWithName("groups").has_value();
  const int64_t columns = spec.sizes[isConvolution ? 1 : spec.rank() - 1];
  return c10::multiply_integers(spec.sizes) / std::max<int64_t>(columns, 1) > machine.fewBfloat16Rows &&
         (spec.dtype == at::kBFloat16 ||
          (spec.dtype == at::kFloat && !isConvolution && mayMultiplyInBfloat16()));
}

void defineNarrowProduct(OpDef& product) {
  product.narrowFloats = NarrowFloats::Widened;
  product.isAtenFaster = [otherwise = product.isAtenFaster](const torch::jit::Node& node,
                                                            const cpu::MachineModel& machine) {
    return hasManyBfloat16Rows(node, machine) || (otherwise && otherwise(node, machine));
  };
}

}  // namespace

void defineNarrowFloats(Definer& op) {
  constexpr std::array kProducts{"matmul",
                                 "mm",
                                 "bmm",
                                 "linear",
                                 "addmm",
                                 "baddbmm",
                                 "einsum",
                                 "conv1d",
                                 "conv2d",
                                 "conv3d",
                                 "convolution",
                                 "_convolution",
                                 "_convolution_mode",
                                 "conv_transpose1d",
                                 "conv_transpose2d",
                                 "conv_transpose3d",
                                 "scaled_dot_product_attention",
                                 "_native_multi_head_attention",
                                 "_transformer_encoder_layer_fwd"};
  for (auto& [overload, definition] : op.definitions) {
    if (definition.isPointwise) definition.narrowFloats = NarrowFloats::Widened;
    if (definition.isCopy || definition.isPredicate || definition.returnsOperand)
      definition.narrowFloats = NarrowFloats::Moved;
    const std::string name = overload.substr(0, overload.find('.')).substr(overload.rfind(':') + 1);
    if (std::ranges::count(kProducts, name) > 0) defineNarrowProduct(definition);
  }
  op(c10::str(kOwnCopy, ' ', kOverwrite, ' ', kUntracked, ' ', kViews,
              " broadcast_to repeat tril triu embedding index_select gather index.Tensor index_copy pad "
              "constant_pad_nd "
              "reflection_pad1d "
              "reflection_pad2d replication_pad1d replication_pad2d zeros zeros_like new_zeros ones "
              "ones_like new_ones full "
              "full_like new_full scalar_tensor where.self where.ScalarOther where.ScalarSelf where.Scalar "
              "masked_fill.Scalar"))
      .set(&OpDef::narrowFloats, NarrowFloats::Moved);
  op("prelu glu celu log_sigmoid layer_norm rms_norm group_norm batch_norm instance_norm sum sum.dim_IntList "
     "mean mean.dim "
     "amax amin max min max.dim min.dim argmax argmin var var.dim var.correction std std.dim std.correction "
     "norm.Scalar "
     "norm.ScalarOpt_dim linalg_vector_norm logsumexp softmax.int _softmax log_softmax.int _log_softmax "
     "cumsum max_pool1d "
     "max_pool2d max_pool3d avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d upsample_nearest2d "
     "upsample_nearest2d.vec")
      .set(&OpDef::narrowFloats, NarrowFloats::Widened);
  // ATen rounds the quotient before it truncates.
  op("div.Tensor_mode div.Scalar_mode").set(&OpDef::narrowFloats, NarrowFloats::LeftToAten);
}

}  // namespace torchgraft::ops
