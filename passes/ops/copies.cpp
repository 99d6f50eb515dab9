// Operators that move elements without computing on them.

#include <torch/csrc/jit/ir/constants.h>

#include "passes/ops/families.h"

namespace torchgraft::ops {
namespace {

TensorSpec sameTensor(TensorSpec self) {
  self.aliasing = Aliasing::SameTensor;
  return self;
}

TensorSpec convertShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  const bool hasModel = operands.isTensor(1);
  TensorSpec target = hasModel ? operands.tensor(1) : self;
  if (const auto dtype = namedConstant(operands, "dtype"); !dtype.isNone())
    target.dtype = dtype.toScalarType();
  if (const auto device = namedConstant(operands, "device"); !device.isNone())
    target.device = device.toDevice();
  require(target.device == self.device, "a copy goes to another device");
  const c10::IValue layout = namedConstant(operands, "layout");
  require(layout.isNone() || layout.toLayout() == at::kStrided, "a copy is not dense");
  require(!namedConstant(operands, "pin_memory").toOptional<bool>().value_or(false), "a copy is pinned");

  const c10::IValue format = namedConstant(operands, "memory_format");
  const bool keepsLayout = format.isNone() || format.toMemoryFormat() == at::MemoryFormat::Preserve ||
                           format.toMemoryFormat() == metaTensor(self).suggest_memory_format();
  const bool mustCopy = namedConstant(operands, "copy").toOptional<bool>().value_or(false);
  require(!mustCopy || !operands.node().schema().overload_name().starts_with("prim"),
          "these overloads can crash on a copy");
  if (target.dtype == self.dtype && keepsLayout && !mustCopy) return sameTensor(self);
  TensorSpec result = copyOf(self, format);
  result.dtype = target.dtype;
  result.requiresGrad &= !c10::isIntegralType(result.dtype, /*includeBool=*/true);
  return result;
}

/// TorchScript writes these two for autocast. One takes float32 to a narrow dtype, and the other the way
/// back.
TensorSpec autocastShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  require(self.device.is_cpu(), "the operator is compiled only for the CPU");
  const bool narrows = operands.node().inputs().size() > 3;
  if (!operands.constant(2).toBool() ||
      (narrows ? self.dtype != at::kFloat : self.dtype != at::kBFloat16 && self.dtype != at::kHalf))
    return sameTensor(self);
  TensorSpec result = copyOf(self, {});
  result.dtype = narrows ? operands.constant(4).toScalarType() : at::kFloat;
  require(c10::isReducedFloatingType(result.dtype) == narrows, "autocast has another dtype");
  return result;
}

TensorSpec contiguousShape(const Operands& operands) {
  const TensorSpec self = operands.tensor(0);
  const c10::IValue format = operands.constant(1);
  require(format.toMemoryFormat() != at::MemoryFormat::Preserve, "contiguous needs a memory format");
  return metaTensor(self).is_contiguous(format.toMemoryFormat()) ? sameTensor(self) : copyOf(self, format);
}

TensorSpec dropoutShape(const Operands& operands) {
  require(!operands.constant(2).toBool(), "dropout is training");
  const double probability = operands.constant(1).toDouble();
  require(probability >= 0 && probability <= 1, "the probability is not between 0 and 1");
  return sameTensor(operands.tensor(0));
}

TensorSpec catShape(const Operands& operands) {
  const std::vector<TensorSpec> parts = operands.tensors(0);
  require(!parts.empty(), "there is nothing to concatenate");
  TensorSpec result = parts.front();
  const int64_t dim = wrapDim(operands.constant(1).toInt(), result.rank());
  result.sizes[dim] = 0;
  auto format = metaTensor(parts.front()).suggest_memory_format();
  for (TensorSpec part : parts) {
    require(part.rank() == result.rank() && part.device == result.device,
            "the parts differ in rank or device");
    if (metaTensor(part).suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
    part.sizes[dim] = result.sizes[dim] += part.sizes[dim];
    require(part.sizes == result.sizes, "the parts differ in size");
    result.dtype = c10::promoteTypes(result.dtype, part.dtype);
    result.requiresGrad |= part.requiresGrad;
  }
  return copyOf(result, format);
}

/// A stack is a concatenation of parts that have gained a dimension.
Tensor cat(const Lowering& in) {
  const TensorSpec result = in.result();
  const int64_t dim = wrapDim(in.constant(1).toInt(), result.rank());
  Sizes strides = tensor::asSizes(result.strides);
  const auto parts = c10::fmap(in.node().input(0)->node()->inputs(), [&](const torch::jit::Value* value) {
    const Tensor part = in.lowered(value).cast(in.resultType());
    Sizes sizes = part.sizes();
    if (part.rank() < result.rank()) sizes.insert(sizes.begin() + dim, 1);
    // Channels that a convolution has put innermost stay there.
    if (!part.isSupplied() && part.rank() == result.rank() && part.rank() > 2 && part.strides()[1] == 1)
      strides[1] = 0;
    return in.program().reshape(part, sizes);
  });
  return in.program().concat(parts, dim, strides);
}

/// Each dimension gets one of size 1 before it, which is expanded and then merged with it.
Tensor repeat(const Lowering& in) {
  const Sizes counts = in.numbers(1);
  Sizes sizes = in.sizesOf(0);
  sizes.insert(sizes.begin(), counts.size() - sizes.size(), 1);
  Sizes spaced;
  Sizes expanded;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    spaced.insert(spaced.end(), {1, sizes[dim]});
    expanded.insert(expanded.end(), {in.extent(counts[dim]), sizes[dim]});
    sizes[dim] *= counts[dim];
  }
  Program& program = in.program();
  return program.reshape(program.broadcast(program.reshape(in.operand(0), spaced), expanded), sizes);
}

/// `keeps` compares each element's diagonal with the given one.
auto triangle(const char* keeps) {
  return [keeps](const Decomposition& in) {
    require(in.tensor(0).rank() >= 2, "the operand is not a matrix");
    const Expr x = in[0];
    const auto positions = [&](int64_t dim) {
      return call("to.dtype", call("arange", size(x, dim)), at::kInt);
    };
    const Expr diagonals = positions(-1) - call("unsqueeze", positions(-2), 1);
    return where(call(keeps, diagonals, in[1]), x, call("zeros_like", x));
  };
}

/// ATen does not read what it clears, which is most of a long matrix whose triangle lies at its short end.
auto clearsMost(int64_t longDim) {
  return [longDim](const torch::jit::Node& node, const cpu::MachineModel& machine) {
    const auto sizes = node.input(0)->type()->expectRef<c10::TensorType>().sizes().concrete_sizes();
    const auto diagonal = torch::jit::constant_as<int64_t>(node.input(1));
    if (!sizes || sizes->size() < 2 || !diagonal || !std::in_range<int32_t>(*diagonal)) return false;
    const int64_t length = sizes->end()[longDim];
    return length >= machine.pointwise.chunk &&
           length > 4 * (sizes->end()[-3 - longDim] + std::abs(*diagonal));
  };
}

/// A program has values and no identities, so a copy is its operand.
Tensor firstOperand(const Lowering& in) {
  return in[0];
}

}  // namespace

void defineCopies(Definer& op) {
  op("to.dtype to.device to.other to.dtype_layout to.prim_dtype to.prim_Device type_as")
      .set(&OpDef::isCopy)
      .shape(convertShape)
      .lowersTo(firstOperand);
  op("_autocast_to_reduced_precision _autocast_to_full_precision")
      .set(&OpDef::isCopy)
      .shape(autocastShape)
      .lowersTo(firstOperand);
  op("clone")
      .set(&OpDef::isCopy)
      .shape([](const Operands& operands) { return copyOf(operands.tensor(0), operands.constant(1)); })
      .lowersTo(firstOperand);
  op("contiguous").set(&OpDef::isCopy).shape(contiguousShape).lowersTo(firstOperand);
  op("dropout feature_dropout alpha_dropout feature_alpha_dropout")
      .set(&OpDef::returnsOperand)
      .shape(dropoutShape)
      .lowersTo(firstOperand)
      .except("training mode");

  op("cat").set(&OpDef::isCopy).shape(catShape).lowersTo(cat);
  op("stack").set(&OpDef::isCopy).shapeFromAten().lowersTo(cat);
  op("repeat").shapeFromAten().lowersTo(repeat);
  op("tril").shapeFromAten().set(&OpDef::isAtenFaster, clearsMost(-1)).decomposesTo(triangle("le"));
  op("triu").shapeFromAten().set(&OpDef::isAtenFaster, clearsMost(-2)).decomposesTo(triangle("ge"));
}

}  // namespace torchgraft::ops
