#include "csrc/shape/spec.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <c10/util/strides.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/shape/registry.h"

namespace torchgraft {

using torch::jit::toIValue;
using torch::jit::Value;

TensorSpec TensorSpec::withSizes(at::IntArrayRef newSizes) const {
  const auto contiguous = c10::contiguous_strides(newSizes);
  return {dtype, newSizes.vec(), {contiguous.begin(), contiguous.end()}, device, requiresGrad};
}

bool Operands::isNone(size_t position) const {
  const Value* value = node_.input(position);
  if (value->mustBeNone()) return true;
  if (value->type()->kind() == c10::TypeKind::OptionalType)
    throw NotKnown("an operand may or may not be None");
  return false;
}

bool Operands::isTensor(size_t position) const {
  return !isNone(position) && shape::isTensor(node_.input(position));
}

TensorSpec Operands::tensor(size_t position) const {
  return shape::specOf(node_.input(position));
}

std::vector<TensorSpec> Operands::tensors(size_t position) const {
  const torch::jit::Node* list = node_.input(position)->node();
  if (list->kind() != c10::prim::ListConstruct) throw NotKnown("a list of tensors is built elsewhere");
  return c10::fmap(list->inputs(), [](const Value* element) { return shape::specOf(element); });
}

c10::IValue Operands::constant(size_t position) const {
  auto value = toIValue(node_.input(position));
  if (!value) throw NotKnown("an operand is not constant");
  return std::move(*value);
}

namespace shape {

TensorSpec specOf(const at::Tensor& tensor) {
  require(tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested(),
          "a tensor is not dense");
  return {tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec(), tensor.device(),
          tensor.requires_grad()};
}

TensorSpec specOf(const Value* value) {
  if (const auto constant = toIValue(value); constant && constant->isTensor())
    return specOf(constant->toTensor());
  if (const auto* type = value->type()->castRaw<c10::TensorType>()) {
    const auto dtype = type->scalarType();
    const auto device = type->device();
    auto sizes = type->sizes().concrete_sizes();
    auto strides = type->strides().concrete_sizes();
    if (dtype && device && sizes && strides) {
      return {*dtype, std::move(*sizes), std::move(*strides), *device, type->requiresGrad().value_or(false)};
    }
  }
  throw NotKnown("the type of an operand is not known");
}

c10::TensorTypePtr typeOf(const TensorSpec& spec) {
  using Shape = c10::VaryingShape<int64_t>;
  return c10::TensorType::create(spec.dtype, spec.device, Shape(spec.sizes), Shape(spec.strides),
                                 spec.requiresGrad,
                                 /*undefined=*/false, metaTensor(spec).is_contiguous());
}

std::optional<c10::IValue> knownValue(const Value* value) {
  if (auto constant = toIValue(value)) return constant;
  const torch::jit::Node& node = *value->node();
  const bool isList = node.kind() == c10::prim::ListConstruct && *value->type() == *c10::ListType::ofInts();
  const bool isSize = node.kind() == c10::aten::size && node.input(0)->isCompleteTensor();
  const std::array kArithmetic{
      c10::aten::add, c10::aten::sub, c10::aten::mul, c10::aten::div, c10::Symbol::aten("floordiv"),
      c10::aten::sqrt};
  const bool isArithmetic =
      std::ranges::count(kArithmetic, node.kind()) > 0 && value->type()->isSubtypeOf(*c10::NumberType::get());
  if (!isList && !isSize && !isArithmetic) return std::nullopt;

  torch::jit::Stack stack;
  for (const Value* input : node.inputs()) {
    auto operand = isSize && stack.empty() ? metaTensor(specOf(input)) : knownValue(input);
    if (!operand) return std::nullopt;
    stack.push_back(std::move(*operand));
  }
  if (isList) return c10::fmap(stack, [](const c10::IValue& element) { return element.toInt(); });
  node.getOperation()(stack);
  return stack.front();
}

at::Tensor metaTensor(const TensorSpec& spec) {
  return at::detail::empty_strided_meta(spec.sizes, spec.strides, spec.dtype);
}

std::vector<at::Tensor> runView(const Operands& operands, const TensorSpec& self) {
  const torch::jit::Node& node = operands.node();
  torch::jit::Stack stack{metaTensor(self)};
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (operands.isTensor(i)) {
      stack.emplace_back(metaTensor(operands.tensor(i)));
    } else if (node.kind() == c10::aten::select && i == 2 && !toIValue(node.input(i))) {
      stack.emplace_back(0);  // Any index gives the same type.
    } else {
      const auto known = knownValue(node.input(i));
      stack.push_back(known ? *known : operands.constant(i));
    }
  }
  const AskingAten asking;
  node.getOperation()(stack);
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

int64_t wrapDim(int64_t dim, int64_t rank) {
  require(dim >= -rank && dim < rank, "a dimension is out of range");
  return dim < 0 ? dim + rank : dim;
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

}  // namespace shape
}  // namespace torchgraft
