#include "csrc/runtime/plan.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>

#include <ranges>

#include "csrc/diagnostics/report.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/state.h"

namespace torchgraft::runtime {
namespace {

at::Tensor emptyOf(const TensorSpec& spec) {
  return at::detail::empty_strided_cpu(spec.sizes, spec.strides, spec.dtype);
}

std::set<size_t> positionsOf(const std::map<size_t, tensor::Size>& writes) {
  const auto keys = std::views::keys(writes);
  return {keys.begin(), keys.end()};
}

bool isFinite(const at::Tensor& result) {
  const auto allOf = [&]<class T>(const T* elements) {
    return std::all_of(elements, elements + result.numel(),
                       [](T element) { return std::isfinite(static_cast<double>(element)); });
  };
  if (result.scalar_type() == at::kFloat) return allOf(result.const_data_ptr<float>());
  if (result.scalar_type() == at::kBFloat16) return allOf(result.const_data_ptr<at::BFloat16>());
  if (result.scalar_type() == at::kHalf) return allOf(result.const_data_ptr<at::Half>());
  return result.scalar_type() != at::kDouble || allOf(result.const_data_ptr<double>());
}

/// What the profiler shows, such as "torchgraft::plan3(linear, relu)".
std::string nameOf(const torch::jit::Graph& region) {
  static std::atomic<int64_t> plans;
  return c10::str("torchgraft::plan", std::to_string(++plans), '(', diagnostics::summaryOf(region), ')');
}

}  // namespace

std::string describeOutputs(const std::vector<ops::Lowered::Result>& results, const std::string& aliasing,
                            std::span<const int64_t> symbols) {
  std::string text = aliasing;
  for (const ops::Lowered::Result& result : results) {
    const TensorSpec spec = result.spec.evaluate(symbols);
    text += c10::str(' ', spec.dtype, at::IntArrayRef(spec.sizes), at::IntArrayRef(spec.strides),
                     result.requiresGrad, ops::evaluate({result.version}, symbols)[0]);
  }
  return text;
}

Plan::Plan(const torch::jit::Graph& graph, passes::LoweredRegion region, const config::Config& config)
    : name_(nameOf(graph)),
      inputCount_(graph.inputs().size()),
      guard_(std::move(region.guard)),
      forward_(region.lowered.program, region.lowered.arguments, positionsOf(region.lowered.writes), config),
      results_(std::move(region.lowered.results)),
      calls_(std::move(region.lowered.calls)),
      kept_(std::move(region.lowered.kept)),
      writes_(std::move(region.lowered.writes)),
      aliasing_(std::move(region.outputs.aliasing)),
      folded_(std::move(region.foldedConstants)) {
  if (auto& backward = region.lowered.backward) {
    backward_.emplace(backward->program, region.lowered.arguments, std::set<size_t>(), config);
    gradients_ = std::move(backward->gradients);
    savedBytes_ = std::move(backward->savedBytes);
  }
  const std::shared_ptr<torch::jit::Graph>& outputs = region.outputs.graph;
  outputNumbers_ = std::move(region.outputs.numbers);
  if (!outputNumbers_.empty() || outputs->nodes().begin() != outputs->nodes().end() ||
      outputs->outputs() != outputs->inputs().slice(inputCount_))
    outputGraph_.emplace(outputs, "torchgraft_views");
}

std::vector<at::Tensor> Plan::packedConstants() const {
  std::vector<at::Tensor> constants = forward_.packedConstants();
  if (backward_) std::ranges::move(backward_->packedConstants(), std::back_inserter(constants));
  return constants;
}

bool Plan::canPackParameters(at::ArrayRef<c10::IValue> inputs) const {
  return forward_.canPackParameters(inputs) && (!backward_ || backward_->canPackParameters(inputs));
}

Plan::Binding Plan::bind(std::span<const int64_t> symbols) const {
  Binding binding{forward_.bind(symbols)};
  for (const ops::AtenCall& call : calls_) binding.forward.calls.emplace_back(call, symbols);
  for (const ops::Lowered::Result& result : results_) {
    binding.results.push_back(result.spec.evaluate(symbols));
    binding.versions.push_back(ops::evaluate({result.version}, symbols)[0]);
  }
  for (const auto& [input, count] : writes_) binding.writes.push_back(ops::evaluate({count}, symbols)[0]);
  binding.outputNumbers = ops::evaluate(outputNumbers_, symbols);
  if (!backward_) return binding;
  binding.backward = backward_->bind(symbols);
  for (const auto& [input, spec] : gradients_) binding.gradients.push_back(spec.evaluate(symbols));
  binding.savedOffsets = {0};
  for (const int64_t bytes : ops::evaluate(savedBytes_, symbols))
    binding.savedOffsets.push_back(binding.savedOffsets.back() + tensor::roundUp(bytes, cpu::kAlignment));
  return binding;
}

Outcome Plan::checkTargets(at::ArrayRef<c10::IValue> inputs) const {
  for (const auto& [position, count] : writes_) {
    const at::Tensor& target = inputs[position].toTensor();
    // A host that traps needs to see the results before the call counts.
    if (hostTraps() || (target.is_inference() && !c10::InferenceMode::is_enabled())) return Outcome::Missed;
    const auto overlaps = [&](const at::Tensor& other) { return mayOverlap(target, other); };
    const auto isSeenThrough = [&](const ops::Lowered::Argument& argument) {
      if (const auto* constant = std::get_if<at::Tensor>(&argument)) return overlaps(*constant);
      const auto* input = std::get_if<size_t>(&argument);
      return input != nullptr && *input != position && inputs[*input].isTensor() &&
             overlaps(inputs[*input].toTensor());
    };
    if (std::ranges::any_of(forward_.arguments(), isSeenThrough) || std::ranges::any_of(folded_, overlaps))
      return Outcome::Refused;
  }
  return Outcome::Ran;
}

Outcome Plan::compute(const Binding& binding, at::ArrayRef<c10::IValue> inputs, Computed& computed) const {
  RECORD_FUNCTION(name_, inputs);
  if (const Outcome outcome = checkTargets(inputs); outcome != Outcome::Ran) return outcome;
  auto& results = computed.results;
  c10::SmallVector<void*, 32> memory;
  results.resize(results_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results_[i].isFromCall) results[i] = emptyOf(binding.results[i]);
    memory.push_back(results[i].defined() ? results[i].mutable_data_ptr() : nullptr);
  }
  if (backward_) computed.saved = c10::GetCPUAllocator()->allocate(binding.savedOffsets.back());
  for (size_t i = 0; i < savedBytes_.size(); ++i)
    memory.push_back(static_cast<char*>(computed.saved.get()) + binding.savedOffsets[i]);

  Frame frame;
  if (const Outcome outcome = forward_.run(binding.forward, inputs, memory, frame); outcome != Outcome::Ran)
    return outcome;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results_[i].isFromCall) results[i] = frame.take(forward_.arguments().size() + i);
    if (binding.versions[i] > 0 && !results[i].is_inference())
      results[i].unsafeGetTensorImpl()->set_version_counter(c10::VariableVersion(binding.versions[i]));
  }
  for (auto rise = binding.writes.begin(); const auto& [position, count] : writes_) {
    const at::Tensor& target = inputs[position].toTensor();
    c10::VariableVersion version = target.unsafeGetTensorImpl()->version_counter();
    if (!target.is_inference()) version.set_version(version.current_version() + *rise);
    ++rise;
  }
  if (!hostTraps()) return Outcome::Ran;
  const MaskedTraps masked;  // Kernels never trap, and the original nodes may.
  return std::ranges::all_of(results, isFinite) ? Outcome::Ran : Outcome::Missed;
}

void Plan::finish(const Binding& binding, std::span<at::Tensor> results, torch::jit::Stack& stack) const {
  if (!outputGraph_) torch::jit::drop(stack, inputCount_);
  stack.insert(stack.end(), binding.outputNumbers.begin(), binding.outputNumbers.end());
  std::ranges::move(results, std::back_inserter(stack));
  if (outputGraph_) torch::jit::InterpreterState(*outputGraph_).run(stack);
}

Outcome Plan::run(const Binding& binding, torch::jit::Stack& stack) const {
  Computed computed;
  const Outcome outcome = compute(binding, torch::jit::last(stack, inputCount_), computed);
  if (outcome == Outcome::Ran) finish(binding, computed.results, stack);
  return outcome;
}

Outcome Plan::computeGradients(const Binding& binding, at::ArrayRef<c10::IValue> inputs,
                               const c10::DataPtr& saved, at::ArrayRef<at::Tensor> given,
                               std::span<at::Tensor> gradients) const {
  c10::SmallVector<void*, 32> memory;
  for (const at::Tensor& gradient : given) memory.push_back(dataOf(gradient));
  for (size_t i = 0; i < savedBytes_.size(); ++i)
    memory.push_back(static_cast<char*>(saved.get()) + binding.savedOffsets[i]);
  for (auto spec = binding.gradients.begin(); const size_t input : std::views::keys(gradients_))
    memory.push_back((gradients[input] = emptyOf(*spec++)).mutable_data_ptr());
  Frame frame;
  return backward_.value().run(binding.backward, inputs, memory, frame);
}

}  // namespace torchgraft::runtime
