// Which operators are compiled on bfloat16 and float16.
#include <ATen/Context.h>

#include "csrc/ops/untracked.h"
#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

using cpu::MachineModel;
using torch::jit::Node;

/// `set_float32_matmul_precision("medium")` lets ATen multiply float32 matrices in bfloat16.
bool mayMultiplyInBfloat16() {
  try {
    return at::globalContext().float32MatmulPrecision() == at::Float32MatmulPrecision::MEDIUM;
  } catch (const c10::Error&) {  // The host has also set the precision of one back end.
    return false;
  }
}

/// The right factor, or a layer's first weight. Null if its type is not known.
std::optional<TensorSpec> weightOf(const Node& node) {
  for (const char* name : {"weight", "qkv_weight", "mat2", "batch2", "other"}) {
    const auto position = node.schema().argumentIndexWithName(name);
    if (position && node.input(*position)->isCompleteTensor()) return graph::specOf(node.input(*position));
  }
  return std::nullopt;
}

/// Whether the node's result is bfloat16, or ATen may multiply as if it were, and it has over `few` rows.
bool hasBfloat16Rows(const Node& node, int64_t few, bool isConvolution = false) {
  const torch::jit::Value* output = node.outputs().front();
  if (!output->isCompleteTensor()) return false;
  const TensorSpec result = graph::specOf(output);
  if (result.rank() < 2) return false;
  const int64_t columns = result.sizes[isConvolution ? 1 : result.rank() - 1];
  return c10::multiply_integers(result.sizes) / std::max<int64_t>(columns, 1) > few &&
         (result.dtype == at::kBFloat16 ||
          (result.dtype == at::kFloat && !isConvolution && mayMultiplyInBfloat16()));
}

bool isSmall(const Node& node, int64_t depth, const MachineModel& machine) {
  const int64_t results = c10::multiply_integers(graph::specOf(node.outputs().front()).sizes);
  return depth <= machine.bfloat16.shallowDepth || results * depth <= machine.bfloat16.smallProduct;
}

bool isLargeMatrixProduct(const Node& node, const MachineModel& machine) {
  if (!hasBfloat16Rows(node, machine.bfloat16.fewRows)) return false;
  const std::optional<TensorSpec> right = weightOf(node);
  if (!right || right->rank() == 0) return true;
  const bool isTransposed = node.hasNamedInput("weight") || node.hasNamedInput("qkv_weight");
  const int64_t dim = std::max<int64_t>(right->rank() - (isTransposed ? 1 : 2), 0);
  const bool takesPairs = machine.hasPairProducts && right->dtype == at::kBFloat16 &&
                          right->sizes[dim] % 2 == 0 && right->strides[dim] == 1;
  return !takesPairs && !isSmall(node, right->sizes[dim], machine);
}

bool isLargeConvolution(const Node& node, const MachineModel& machine) {
  if (!hasBfloat16Rows(node, machine.bfloat16.fewPixels, /*isConvolution=*/true)) return false;
  const std::optional<TensorSpec> weight = weightOf(node);
  const int64_t channels = std::max<int64_t>(graph::specOf(node.output()).sizes[1], 1);
  return !weight || !isSmall(node, c10::multiply_integers(weight->sizes) / channels, machine);
}

bool isLargeAttention(const Node& node, const MachineModel& machine) {
  return hasBfloat16Rows(node, machine.bfloat16.fewQueries);
}

using Test = bool (*)(const Node&, const MachineModel&);

void defineNarrowProduct(OpDef& product, Test isLarge) {
  product.narrowFloats = NarrowFloats::Widened;
  product.isAtenFaster = [isLarge, otherwise = product.isAtenFaster](const Node& node,
                                                                     const MachineModel& machine) {
    return isLarge(node, machine) || (otherwise && otherwise(node, machine));
  };
}

}  // namespace

void defineNarrowFloats(Definer& op) {
  const std::array<std::pair<std::string_view, Test>, 3> products{{
      {" matmul mm bmm linear addmm baddbmm einsum _native_multi_head_attention "
       "_transformer_encoder_layer_fwd ",
       &isLargeMatrixProduct},
      {" conv1d conv2d conv3d convolution _convolution _convolution_mode conv_transpose1d conv_transpose2d "
       "conv_transpose3d ",
       &isLargeConvolution},
      {" scaled_dot_product_attention ", &isLargeAttention},
  }};
  for (auto& [overload, definition] : op.definitions) {
    if (definition.isPointwise) definition.narrowFloats = NarrowFloats::Widened;
    if (definition.isCopy || definition.isPredicate || definition.returnsOperand)
      definition.narrowFloats = NarrowFloats::Moved;
    const std::string name = overload.substr(0, overload.find('.')).substr(overload.rfind(':') + 1);
    for (const auto& [names, isLarge] : products) {
      if (names.find(' ' + name + ' ') != std::string_view::npos) defineNarrowProduct(definition, isLarge);
    }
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
