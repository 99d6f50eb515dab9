#include "passes/ops/quantized_weight.h"

#include <ATen/native/quantized/PackedParams.h>
#include <ATen/ops/full.h>

#include "csrc/graph/quantized.h"
#include "csrc/graph/spec.h"

namespace torchgraft::ops {
namespace {

using graph::require;
using Unpacked = std::tuple<at::Tensor, std::optional<at::Tensor>>;

void takeWeights(const Unpacked& unpacked, QuantizedWeight& weight) {
  const auto& [quantized, bias] = unpacked;
  require(quantized.scalar_type() == at::kQInt8 && quantized.numel() > 0, "the weight is not int8");
  const int64_t outputs = quantized.size(0);
  const bool isPerTensor = quantized.qscheme() == at::kPerTensorAffine;
  require(
      isPerTensor ? quantized.q_zero_point() == 0 : !quantized.q_per_channel_zero_points().any().item<bool>(),
      "the weight has a zero point");
  weight.scales = isPerTensor ? at::full({outputs}, quantized.q_scale(), at::kFloat)
                              : quantized.q_per_channel_scales().to(at::kFloat);
  weight.steps = quantized.int_repr().movedim(1, -1).clone(at::MemoryFormat::Contiguous);
  weight.sums = weight.steps.flatten(1).sum(1, false, at::kInt);
  // The sums of so many products fit an int32.
  require(quantized.numel() / outputs <= 1 << 16, "the weight has too many inputs");
  if (weight.groups > 1 || outputs < 4 || quantized.size(1) % 4 != 0)
    weight.floats = weight.steps.to(at::kFloat);
  if (!bias || !bias->defined()) return;
  weight.bias = bias->tensor_data();
  require(weight.bias.scalar_type() == at::kFloat && weight.bias.sizes().equals({outputs}),
          "the bias does not fit");
}

template <int kDims>
void takeConvolution(QuantizedWeight& weight) {
  auto& packed = static_cast<ConvPackedParamsBase<kDims>&>(*weight.source);
  require(!packed.transpose(), "the convolution is transposed");
  weight.groups = packed.groups();
  weight.strides = packed.stride().vec();
  weight.paddings = packed.padding().vec();
  weight.dilations = packed.dilation().vec();
  takeWeights(packed.unpack(), weight);
}

std::shared_ptr<const QuantizedWeight> unpack(const c10::IValue& packed) {
  const graph::HiddenAtenCalls hidden;
  const auto weight = std::make_shared<QuantizedWeight>();
  weight->source = graph::contentsOf(packed);
  const torch::CustomClassHolder& source = *weight->source;
  // That engine rounds its biases, and chooses other ranges.
  require(std::string_view(typeid(source).name()).find("Qnnp") == std::string_view::npos,
          "the weight is packed for QNNPACK");
  const std::string kind = packed.toObjectRef().type()->name().value().name();
  if (kind == "LinearPackedParamsBase") {
    takeWeights(static_cast<LinearPackedParamsBase&>(*weight->source).unpack(), *weight);
  } else {
    kind == "Conv2dPackedParamsBase" ? takeConvolution<2>(*weight) : takeConvolution<3>(*weight);
  }
  return weight;
}

}  // namespace

std::shared_ptr<const QuantizedWeight> QuantizedWeight::of(const c10::IValue& packed) {
  static std::mutex mutex;
  static auto& known =
      *new std::map<const void*, std::weak_ptr<const QuantizedWeight>>;  // Threads may compile during exit.
  const std::scoped_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const QuantizedWeight>& entry = known[graph::contentsOf(packed).get()];
  std::shared_ptr<const QuantizedWeight> weight = entry.lock();
  if (!weight) entry = weight = unpack(packed);
  return weight;
}

}  // namespace torchgraft::ops
