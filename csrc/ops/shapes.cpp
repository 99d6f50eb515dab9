#include "csrc/ops/shapes.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/known_value.h"
#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"

namespace torchgraft::ops {
namespace {

/// The device and requires_grad of a result. A 0-dim CPU tensor may join tensors of any device.
void inheritFromOperands(const Operands& operands, TensorSpec& result) {
  result.device = at::kCPU;
  result.requiresGrad = false;
  for (size_t i = 0; i < operands.node().inputs().size(); ++i) {
    if (!operands.isTensor(i)) continue;
    const TensorSpec operand = operands.tensor(i);
    if (!operand.device.is_cpu()) result.device = operand.device;
    result.requiresGrad |= operand.requiresGrad && !c10::isIntegralType(result.dtype, /*includeBool=*/true);
  }
}

}  // namespace

TensorSpec pointwiseShape(const Operands& operands, DTypeRule rule, const Positions& iterated,
                          const Positions& promoted) {
  const Positions& deciding = promoted.empty() ? iterated : promoted;
  const at::ScalarType dtype = rule(promotedType(operands, deciding));
  require(!c10::isQIntType(dtype), "the operands are quantized");
  requireNumbersFit(operands, dtype);

  // The rules for the result's strides are intricate, so a real iterator works them out.
  const graph::HiddenAtenCalls hidden;
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(false).check_all_same_dtype(false).declare_static_dtype_and_device(dtype,
                                                                                                  at::kMeta);
  config.add_owned_output(at::Tensor());
  for (const size_t position : iterated) {
    if (operands.isNone(position)) continue;
    TensorSpec input = operands.isTensor(position) ? operands.tensor(position) : TensorSpec{dtype};
    const bool isConverted = input.dtype != dtype && std::ranges::count(deciding, position) > 0;
    if (isConverted && input.device.is_cpu()) input = copyOf(input);
    config.add_owned_input(metaTensor(input));
  }
  TensorSpec result = graph::specOf(config.build().output());
  result.dtype = dtype;
  inheritFromOperands(operands, result);
  return result;
}

TensorSpec withDType(TensorSpec spec, at::ScalarType dtype) {
  spec.dtype = dtype;
  spec.requiresGrad &= !c10::isIntegralType(dtype, /*includeBool=*/true);
  return spec;
}

bool isBool(const Operands& operands, size_t position) {
  return promotedType(operands, {position}) == at::kBool;
}

std::vector<at::Tensor> runView(const Operands& operands, const TensorSpec& self) {
  const torch::jit::Node& node = operands.node();
  torch::jit::Stack stack{metaTensor(self)};
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (operands.isTensor(i)) {
      stack.emplace_back(metaTensor(operands.tensor(i)));
    } else if (!torch::jit::toIValue(node.input(i)) && definitionOf(node)->runTimeIndex == i) {
      stack.emplace_back(0);  // Any index gives the same type.
    } else {
      const auto known = graph::knownValue(node.input(i));
      stack.push_back(known ? *known : operands.constant(i));
    }
  }
  const graph::HiddenAtenCalls hidden;
  try {
    node.getOperation()(stack);
  } catch (const std::runtime_error& error) {  // PyTorch 2.7 rejects a shape with this, not with c10::Error.
    throw Unsupported(error.what());
  }
  if (stack.front().isList()) return stack.front().toTensorVector();
  return c10::fmap(stack, [](const c10::IValue& result) { return result.toTensor(); });
}

TensorSpec copyOf(const TensorSpec& source, const c10::IValue& memoryFormat) {
  const auto format = memoryFormat.isNone() ? at::MemoryFormat::Preserve : memoryFormat.toMemoryFormat();
  TensorSpec copy = source.withSizes(source.sizes);
  if (format == at::MemoryFormat::Preserve) {
    const bool isDense = metaTensor(source).is_non_overlapping_and_dense();
    copy.strides = isDense ? source.strides : at::infer_dense_strides(source.sizes, source.strides);
  } else if (format != at::MemoryFormat::Contiguous) {
    require(source.rank() == (format == at::MemoryFormat::ChannelsLast ? 4 : 5),
            "wrong rank for channels-last");
    copy.strides = at::detail::empty_meta(source.sizes, source.dtype, format).strides().vec();
  }
  return copy;
}

c10::IValue namedConstant(const Operands& operands, const std::string& name) {
  const auto position = operands.node().schema().argumentIndexWithName(name);
  return position ? operands.constant(*position) : c10::IValue();
}

std::vector<int64_t> reducedDims(const Operands& operands) {
  const int64_t rank = operands.tensor(0).rank();
  const c10::IValue given = namedConstant(operands, "dim");
  std::vector<int64_t> dims = given.isInt()    ? std::vector{given.toInt()}
                              : given.isNone() ? std::vector<int64_t>()
                                               : given.toIntVector();
  for (int64_t& dim : dims) dim = wrapDim(dim, std::max<int64_t>(rank, 1));
  std::ranges::sort(dims);
  require(std::ranges::adjacent_find(dims) == dims.end(), "a dimension is given twice");
  if (dims.empty() || rank == 0) {
    dims.resize(rank);
    std::iota(dims.begin(), dims.end(), 0);
  }
  return dims;
}

bool namedFlag(const Operands& operands, const std::string& name) {
  return namedConstant(operands, name).toOptional<bool>().value_or(false);
}

}  // namespace torchgraft::ops
