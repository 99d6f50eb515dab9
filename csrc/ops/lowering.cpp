#include "csrc/ops/lowering.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/graph/modes.h"
#include "csrc/graph/plain.h"
#include "csrc/ops/promotion.h"

namespace torchgraft::ops {
namespace {

using tensor::asSizes;
using torch::jit::Value;

Tensor literal(Program& program, const at::Scalar& number, DType dtype) {
  return program.literal(
      dtype, number.isFloatingPoint() ? encode(dtype, number.toDouble()) : encode(dtype, number.toLong()));
}

/// Where the innermost dimensions of a large tensor are too short for a vector, or are not reduced, one
/// kernel would cross its memory many times. Two can take it in order.
std::optional<Tensor> reduceInStages(const Lowering& in, tensor::Reducer reducer, Tensor x,
                                     std::vector<int64_t> dims) {
  Program& program = in.program();
  const cpu::MachineModel& machine = in.machine();
  const Sizes sizes = x.sizes();
  const std::vector<size_t> order = memoryOrder(sizes, x.strides());
  if (order.size() < 2 || !product(sizes).isConstant() || product(sizes) < machine.pointwise.chunk ||
      hasRepeats(sizes, x.strides()))
    return std::nullopt;
  const auto isReduced = [&](size_t dim) { return std::ranges::count(dims, static_cast<int64_t>(dim)) > 0; };
  const auto last = static_cast<int64_t>(order.back());
  if (isReduced(order.back())) {
    const bool isGroup = !isReduced(order.end()[-2]) && std::ranges::count_if(order, isReduced) > 1 &&
                         sizes[last] < machine.lanes(DType::Float32);
    if (!isGroup) return std::nullopt;
    std::erase(dims, last);
    return program.reduce(reducer, in.reduce(reducer, x, dims), {last});
  }

  const auto dim = std::ranges::find_if(order, isReduced);
  const int64_t block = machine.lowering.sweptRows;
  if (std::ranges::count_if(order, isReduced) != 1 || sizes[*dim] < 8 * block ||
      sizes[last] * bytesOf(x.dtype()) < machine.gemm.sweptRowBytes ||
      sizes[*dim] * x.strides()[*dim] * bytesOf(x.dtype()) < 8 * machine.outOfL2Bytes)
    return std::nullopt;
  const auto rows = static_cast<int64_t>(*dim);
  const Size whole = sizes[rows] / block * block;
  Sizes split = sizes;
  split[rows] = block;
  split.insert(split.begin() + rows, whole / block);
  const Tensor blocks =
      program.reduce(reducer, program.reshape(narrow(x, rows, 0, whole), split), {rows + 1});
  split.erase(split.begin() + rows + 1);
  const Tensor total = in.reduce(reducer, program.reshape(blocks, split), {rows});
  return whole == sizes[rows]
             ? total
             : combine(reducer, total,
                       program.reduce(reducer, narrow(x, rows, whole, sizes[rows] - whole), {rows}));
}

}  // namespace

Tensor GraphLowering::tensorOf(const Value* value) {
  const auto known = tensors.find(value);
  return known != tensors.end() ? known->second : tensors[value] = lowerLeaf(value);
}

Sizes GraphLowering::sizesOf(const Value* tensor) {
  if (const auto known = tensors.find(tensor); known != tensors.end()) return known->second.sizes();
  const symbolic::InputSizes* input = tracker.ofInput(tensor);
  return input != nullptr ? resolve(input->sizes) : asSizes(graph::specOf(tensor).sizes);
}

Sizes GraphLowering::resolve(const Sizes& sizes) const {
  return c10::fmap(sizes, [&](const Size& size) { return tracker.resolve(size); });
}

Tensor GraphLowering::argument(Lowered::Argument source, at::ScalarType dtype, const Sizes& sizes,
                               const Sizes& strides) {
  const size_t* input = std::get_if<size_t>(&source);
  const bool isFrozen =
      input != nullptr ? packedInputs.contains(*input) : std::holds_alternative<at::Tensor>(source);
  lowered.arguments.push_back(std::move(source));
  return lowered.program.argument(storedType(dtype).value(), sizes, strides, isFrozen);
}

Tensor GraphLowering::lowerLeaf(const Value* value) {
  if (const Sizes* formula = tracker.formulaOf(value)) {
    // Operators differ on a number that does not fit their dtype.
    const Size number = tracker.resolve(formula->front());
    if (tracker.guardLess(number, INT32_MIN) || tracker.guardLess(INT32_MAX, number))
      tracker.guardValue(number);
    return lowered.program.literal(DType::Int64, number);
  }
  const auto constant = torch::jit::toIValue(value);
  if (!value->type()->cast<c10::TensorType>()) {
    const at::Scalar number = sampleNumber(value);
    return constant ? literal(lowered.program, number, requireKernelType(number.type()))
                    : argument(value->offset(), number.type(), {}, {});
  }
  const TensorSpec spec = graph::specOf(value);
  requireKernelType(spec.dtype);
  const symbolic::InputSizes* input = tracker.ofInput(value);
  const Sizes strides = input != nullptr ? resolve(input->strides) : asSizes(spec.strides);
  if (!constant) return argument(value->offset(), spec.dtype, sizesOf(value), strides);
  graph::require(graph::isPlain(constant->toTensor()) && !spec.requiresGrad,
                 "a constant is not a plain CPU tensor");
  return argument(constant->toTensor(), spec.dtype, sizesOf(value), strides);
}

Tensor Lowering::operand(size_t position) const {
  symbolicReads_.insert(position);
  return lowered(node().input(position));
}

Tensor Lowering::operand(size_t position, DType dtype) const {
  const Value* value = node().input(position);
  const auto number = torch::jit::toIValue(value);
  // As a bool, most numbers would not fit.
  const bool isSymbolic = assumptions().formulaOf(value) != nullptr && dtype != DType::Bool;
  return number && number->isScalar() && !isSymbolic ? literal(program(), number->toScalar(), dtype)
                                                     : operand(position).cast(dtype);
}

Sizes Lowering::numbers(size_t position) const {
  symbolicReads_.insert(position);
  return graph_.resolve(assumptions().numbersOf(node().input(position)));
}

int64_t Lowering::dim(size_t position) const {
  return graph::wrapDim(constant(position).toInt(), std::max<int64_t>(tensor(0).rank(), 1));
}

void Lowering::guardOtherOperands() const {
  for (size_t i = 0; i < node().inputs().size(); ++i) {
    if (symbolicReads_.contains(i) || assumptions().formulaOf(node().input(i)) == nullptr) continue;
    for (const Size& number : numbers(i)) fixed(number);
  }
}

int64_t Lowering::fixed(const Size& size) const {
  tensor::requireEqual(size, assumptions().exampleOf(size));
  return size.constant();
}

Size Lowering::extent(const Size& size) const {
  return assumptions().guardExtent(size) ? size : fixed(size);
}

Size Lowering::divide(const Size& a, const Size& b) const {
  return assumptions().resolve(assumptions().divide(a, b));
}

Tensor Lowering::frozen(const at::Tensor& tensor) const {
  return graph_.argument(tensor, tensor.scalar_type(), asSizes(tensor.sizes().vec()),
                         asSizes(tensor.strides().vec()));
}

Quantization Lowering::quantizationOf(const Value* value) const {
  const auto known = graph_.quantizations.find(value);
  graph::require(known != graph_.quantizations.end(), "an operand was not quantized in this region");
  return known->second;
}

void Lowering::quantizeResults(Quantization quantization) const {
  for (const Value* result : node().outputs()) {
    graph::require(graph::specOf(result).dtype == at::kQUInt8, "the result is not quint8");
    graph_.quantizations[result] = quantization;
  }
}

/// Null if `x` is no view of an argument, or belongs to a loop's body.
const Lowered::Argument* Lowering::sourceOf(Tensor x) const {
  const std::vector<int>& arguments = program().arguments();
  const auto argument = std::ranges::find(arguments, program().nodes()[x.id].base);
  if (argument == arguments.end() || node().owningBlock()->owningNode() != nullptr) return nullptr;
  return &graph_.lowered.arguments.at(argument - arguments.begin());
}

std::optional<at::Tensor> Lowering::constantBehind(Tensor weight) const {
  const auto* constant = std::get_if<at::Tensor>(sourceOf(weight));
  return constant != nullptr ? std::optional(*constant) : std::nullopt;
}

std::optional<Tensor> Lowering::winogradFilters(Tensor weight, int64_t side) const {
  const Lowered::Argument* source = sourceOf(weight);
  if (source == nullptr || !weight.isFrozen()) return std::nullopt;
  const tensor::Affine address = program().nodes()[weight.id].address;
  tensor::WinogradFilters filters{side, fixed(weight.sizes()[0]), fixed(weight.sizes()[1]),
                                  fixed(address.offset)};
  for (size_t dim = 0; dim < filters.strides.size(); ++dim)
    filters.strides.at(dim) = fixed(address.strides[dim]);
  graph_.lowered.arguments.push_back(Lowered::Argument(*source));
  return program().argument(filters);
}

Tensor Lowering::iota(const Size& count) const {
  if (!extent(count).isConstant()) return graph_.argument(Lowered::Iota{count}, at::kLong, {count}, {1});
  const graph::HiddenAtenCalls hidden;
  return frozen(at::arange(count.constant(), at::kLong));
}

TensorSpec Lowering::result() const {
  return graph::specOf(node().outputs().front());
}

DType Lowering::resultType() const {
  return result().dtype == at::kQUInt8 ? DType::Float32 : requireKernelType(result().dtype);
}

Tensor Lowering::withResultRank(Tensor x) const {
  Sizes kept = x.sizes();
  std::erase(kept, Size(1));
  size_t next = 0;
  return program().reshape(
      x, c10::fmap(result().sizes, [&](int64_t size) { return size == 1 ? Size(1) : kept.at(next++); }));
}

Tensor Lowering::reduce(tensor::Reducer reducer, Tensor x, const std::vector<int64_t>& dims) const {
  if (const auto staged = reduceInStages(*this, reducer, x, dims)) return *staged;
  const int64_t enough = machine().lowering.enoughResults;
  const Sizes old = x.sizes();
  Sizes sizes = old;
  for (const int64_t dim : dims) sizes[dim] = 1;
  if (sizes != old && product(sizes) < enough && product(old) >= machine().lowering.longReduction &&
      product(old).isConstant()) {
    const int64_t dim = *std::ranges::find_if(dims, [&](int64_t one) { return old[one] > 1; });
    for (int64_t parts = 4 * enough; parts > 1; --parts) {
      if (old[dim] % parts != 0 || parts * product(sizes) < enough) continue;
      Sizes split = old;
      split[dim] = old[dim] / parts;
      split.insert(split.begin() + dim, parts);
      std::vector<int64_t> inner = dims;
      for (int64_t& one : inner) one += one >= dim ? 1 : 0;
      return program().reshape(reduce(reducer, reduce(reducer, program().reshape(x, split), inner), {dim}),
                               sizes);
    }
  }
  return program().reduce(reducer, x, dims);
}

Tensor narrow(Tensor x, int64_t dim, const Size& start, const Size& length, int64_t step) {
  Sizes sizes = x.sizes();
  tensor::IndexMap indices = tensor::identityMap(sizes.size());
  sizes[dim] = length;
  indices[dim].offset = start;
  indices[dim].strides[dim] = length == 1 ? 0 : step;
  return x.program->view(x, sizes, std::move(indices));
}

Tensor bailOutIfFlushed(Tensor x) {
  if (!graph::Modes::assumed().flushesSubnormals) return x;
  const Tensor bits = x.bitcast(infoOf(x.dtype()).bits);
  return require(ne(x, 0) | eq(bits + bits, 0), x);
}

Tensor flushed(Tensor x) {
  return graph::Modes::assumed().flushesSubnormals
             ? x.program->differentiatedAs(select(eq(x, 0), x * 0, x), x)
             : x;
}

}  // namespace torchgraft::ops
