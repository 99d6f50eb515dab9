#include "csrc/runtime/example.h"

#include <ATen/ExpandUtils.h>
#include <c10/util/strides.h>

#include <ranges>

#include "csrc/runtime/generalize.h"
#include "csrc/runtime/process_state.h"
#include "passes/region/inputs.h"

namespace torchgraft::runtime {
namespace {

/// Shape functions run some operators on tensors of the example's sizes. It may always grow this large.
constexpr int64_t kSmallElements = 1 << 20;
constexpr int64_t kMaxGrowth = 4;

/// A tensor with no memory.
at::Tensor hollow(const at::Tensor& model, at::IntArrayRef sizes, at::IntArrayRef strides) {
  const c10::InferenceMode normalTensors(false);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, at::kCPU)),
      c10::DispatchKeySet(c10::DispatchKey::CPU), model.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor.set_requires_grad(model.requires_grad());
}

c10::IValue hollowCopy(const c10::IValue& input) {
  if (input.isTensor()) return hollow(input.toTensor(), input.toTensor().sizes(), input.toTensor().strides());
  return outlineOf(input);
}

/// Of a dense tensor, for other sizes.
at::DimVector stridesFor(const at::Tensor& tensor, at::IntArrayRef sizes) {
  if (tensor.is_contiguous()) return c10::contiguous_strides(sizes);
  return at::DimVector(at::infer_dense_strides(sizes, tensor.strides()));
}

}  // namespace

c10::IValue outlineOf(const c10::IValue& input) {
  if (!passes::isAssumable(input)) return c10::ivalue::Tuple::create();
  return input.isList() || input.isObject() ? passes::copyToAssume(input) : input;
}

Example::Example(const SignatureBuilder& signatures, at::ArrayRef<c10::IValue> inputs,
                 std::set<size_t> parameters, std::set<size_t> packed, Purpose purpose)
    : signatures_(&signatures),
      parameters_(std::move(parameters)),
      packed_(std::move(packed)),
      purpose_(purpose) {
  modes_.gradients = purpose.gradients();
  std::vector<size_t> earlier;
  for (size_t i = 0; i < inputs.size(); earlier.push_back(i++)) {
    const size_t first = passes::identityOf(inputs, i, earlier);
    inputs_.push_back(first < i ? inputs_[first] : hollowCopy(inputs[i]));
  }
  describe(processState());
}

void Example::describe(int64_t state) {
  const c10::AutoGradMode noGradients(false);
  signature_ = {state, purpose_.number()};
  spans_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    signatures_->describe(inputs_, i, signature_);
    const c10::IValue& input = inputs_[i];
    const bool isInt = input.isInt() && !signatures_->takesRunTimeNumber(i);
    const size_t rank = input.isTensor() ? input.toTensor().dim() : 0;
    const size_t count = input.isIntList() ? input.toListRef().size() : isInt ? 1 : rank;
    spans_.push_back({signature_.size() - count - rank, count});
  }
}

size_t Example::family() const {
  size_t hash = c10::get_hash(signature_.front(), purpose_.number(), signature_.size());
  for (const c10::IValue& input : inputs_) {
    if (input.isTensor()) {
      const at::Tensor& tensor = input.toTensor();
      hash = c10::get_hash(hash, tensor.scalar_type(), tensor.dim(), tensor.is_contiguous(),
                           tensor.numel() == 0);
    } else if (input.isBool() || input.isString() || input.isNone()) {
      hash = c10::get_hash(hash, c10::IValue::hash(input));
    }
  }
  return hash;
}

Positions Example::differences(at::ArrayRef<const Signature*> earlier) const {
  Positions positions(signature_.size());
  for (const Signature* other : earlier) {
    for (size_t i = 0; other->size() == positions.size() && i < positions.size(); ++i)
      positions[i] = positions[i] || (*other)[i] != signature_[i];
  }
  return positions;
}

Positions Example::activationSizes() const {
  Positions positions(signature_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].isTensor() && !parameters_.contains(i))
      std::fill_n(positions.begin() + static_cast<int64_t>(spans_[i].first), spans_[i].count, true);
  }
  return positions;
}

bool Example::hasOneAmong(const Positions& positions) const {
  return std::ranges::any_of(spans_, [&](const Span& span) {
    return std::ranges::any_of(std::views::iota(span.first, span.first + span.count),
                               [&](size_t i) { return positions[i] && signature_[i] == 1; });
  });
}

std::optional<Example> Example::enlarged(const Positions& positions, int64_t factor, bool raisesOnes) const {
  Example larger = *this;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const at::IntArrayRef old = at::IntArrayRef(signature_).slice(spans_[i].first, spans_[i].count);
    std::vector<int64_t> numbers = old.vec();
    for (size_t j = 0; j < numbers.size(); ++j) {
      if (positions[spans_[i].first + j] && numbers[j] >= (raisesOnes ? 1 : 2) && numbers[j] <= INT32_MAX)
        numbers[j] = std::max<int64_t>(numbers[j], 2) * factor;
    }
    if (old.equals(numbers)) continue;
    if (!inputs_[i].isTensor()) {
      larger.inputs_[i] = inputs_[i].isInt() ? c10::IValue(numbers[0]) : c10::IValue(numbers);
      continue;
    }
    const at::Tensor& tensor = inputs_[i].toTensor();
    if (!tensor.is_non_overlapping_and_dense() ||
        c10::multiply_integers(numbers) > std::max(kSmallElements, kMaxGrowth * tensor.numel()))
      return std::nullopt;
    larger.inputs_[i] = hollow(tensor, numbers, stridesFor(tensor, numbers));
  }
  larger.describe(signature_.front());
  return larger;
}

passes::RegionExample Example::bindTo(torch::jit::Graph& region, const Positions& symbols) const {
  SymbolChooser chooser(signature_, symbols);
  for (size_t i = 0; i < inputs_.size(); ++i) chooser.addInput(inputs_[i], spans_[i].first, spans_[i].count);
  passes::RegionExample example = passes::makeExample(region, inputs_, std::move(chooser).tracker());
  example.modes = modes_;
  example.packedInputs = packed_;
  example.request = purpose_.request;
  return example;
}

}  // namespace torchgraft::runtime
