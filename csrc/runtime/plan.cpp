#include "csrc/runtime/plan.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>

#include <numeric>

#include "csrc/graph/bookkeeping.h"
#include "csrc/runtime/float_mode.h"
#include "csrc/runtime/launch.h"
#include "csrc/runtime/packed_parameter.h"
#include "csrc/runtime/state.h"

namespace torchgraft::runtime {
namespace {

using Iota = ops::Lowered::Iota;

int64_t bitsOf(const c10::IValue& number) {
  return number.isInt() ? number.toInt() : std::bit_cast<int64_t>(number.toDouble());
}

/// Asking for a mutable pointer would count as a write.
void* dataOf(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const auto* start = static_cast<const char*>(impl.unsafe_storage().data());
  if (start == nullptr) return const_cast<void*>(tensor.const_data_ptr());  // Raises, unless it is empty.
  return const_cast<char*>(start) + impl.storage_offset() * impl.dtype().itemsize();
}

bool isFinite(const at::Tensor& result) {
  const auto allOf = [&]<class T>(const T* elements) {
    return std::all_of(elements, elements + result.numel(), [](T element) { return std::isfinite(element); });
  };
  if (result.scalar_type() == at::kFloat) return allOf(result.const_data_ptr<float>());
  return result.scalar_type() != at::kDouble || allOf(result.const_data_ptr<double>());
}

/// What the profiler shows, such as "torchgraft::plan3(linear, relu)".
std::string nameOf(const torch::jit::Graph& region) {
  constexpr size_t kMaxKinds = 4;
  static std::atomic<int64_t> plans;
  std::vector<std::string> kinds;
  for (const torch::jit::Node* node : region.nodes()) {
    const std::string kind = node->kind().toUnqualString();
    if (node->kind().is_aten() && !graph::isBookkeeping(*node) && std::ranges::count(kinds, kind) == 0)
      kinds.push_back(kind);
  }
  if (kinds.size() > kMaxKinds) {
    kinds.resize(kMaxKinds);
    kinds.emplace_back("...");
  }
  return c10::str("torchgraft::plan", std::to_string(++plans), '(', c10::Join(", ", kinds), ')');
}

}  // namespace

std::string describeOutputs(const std::vector<ops::Lowered::Result>& results, const std::string& aliasing,
                            std::span<const int64_t> symbols) {
  std::string text = aliasing;
  for (const ops::Lowered::Result& result : results) {
    const TensorSpec spec = result.spec.evaluate(symbols);
    text += c10::str(' ', spec.dtype, at::IntArrayRef(spec.sizes), at::IntArrayRef(spec.strides),
                     ops::evaluate({result.version}, symbols)[0]);
  }
  return text;
}

Plan::Plan(const torch::jit::Graph& graph, passes::LoweredRegion region, const config::Config& config)
    : config_(config),
      name_(nameOf(graph)),
      inputCount_(graph.inputs().size()),
      aliasing_(std::move(region.outputs.aliasing)) {
  auto [executable, code] = passes::compileProgram(region.lowered.program, config);
  executable_ = std::move(executable);
  code_ = std::move(code);
  guard_ = std::move(region.guard);
  arguments_ = std::move(region.lowered.arguments);
  results_ = std::move(region.lowered.results);
  calls_ = std::move(region.lowered.calls);
  writes_ = std::move(region.lowered.writes);
  folded_ = std::move(region.foldedConstants);
  for (const auto& [argument, packing] : executable_.weights) {
    const auto* constant = std::get_if<at::Tensor>(&arguments_[argument]);
    packed_.push_back(constant != nullptr ? StorageWatch::pack(*constant, packing) : nullptr);
  }

  const std::shared_ptr<torch::jit::Graph>& outputs = region.outputs.graph;
  outputNumbers_ = std::move(region.outputs.numbers);
  if (!outputNumbers_.empty() || outputs->nodes().begin() != outputs->nodes().end() ||
      outputs->outputs() != outputs->inputs().slice(inputCount_))
    outputGraph_.emplace(outputs, "torchgraft_views");
}

std::vector<at::Tensor> Plan::packedConstants() const {
  std::vector<at::Tensor> constants;
  for (const auto& weight : executable_.weights) {
    if (const auto* constant = std::get_if<at::Tensor>(&arguments_[weight.argument]))
      constants.push_back(*constant);
  }
  return constants;
}

bool Plan::canPackParameters(at::ArrayRef<c10::IValue> inputs) const {
  bool canPack = true;  // Each that cannot is to be found out now, so that the next plan will do.
  for (const auto& [argument, packing] : executable_.weights) {
    if (const auto* input = std::get_if<size_t>(&arguments_[argument]))
      canPack &= packedParameter(inputs[*input].toTensor(), packing) != nullptr;
  }
  return canPack;
}

Plan::Binding Plan::bind(std::span<const int64_t> symbols) const {
  Binding binding{cpu::bind(executable_, config_.machine, symbols)};
  for (const ops::Lowered::Result& result : results_) {
    binding.results.push_back(result.spec.evaluate(symbols));
    binding.versions.push_back(ops::evaluate({result.version}, symbols)[0]);
  }
  for (const auto& [input, count] : writes_) binding.writes.push_back(ops::evaluate({count}, symbols)[0]);
  for (const ops::AtenCall& call : calls_) binding.calls.emplace_back(call, symbols);
  binding.outputNumbers = ops::evaluate(outputNumbers_, symbols);
  for (const auto& argument : arguments_) {
    if (const auto* iota = std::get_if<Iota>(&argument))
      binding.longestIota = std::max(binding.longestIota, ops::evaluate({iota->count}, symbols)[0]);
  }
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
    if (std::ranges::any_of(arguments_, isSeenThrough) || std::ranges::any_of(folded_, overlaps))
      return Outcome::Refused;
  }
  return Outcome::Ran;
}

Outcome Plan::run(const Binding& binding, torch::jit::Stack& stack) const {
  RECORD_FUNCTION(name_, torch::jit::last(stack, inputCount_));
  const at::ArrayRef<c10::IValue> inputs = torch::jit::last(stack, inputCount_);
  if (const Outcome outcome = checkTargets(inputs); outcome != Outcome::Ran) return outcome;
  Frame frame;
  char* const arena = frame.reserveArena(binding.launchPlan.arenaBytes + binding.longestIota * 8);
  if (arena == nullptr) return Outcome::Missed;
  auto* const iota = reinterpret_cast<int64_t*>(arena + binding.launchPlan.arenaBytes);
  std::iota(iota, iota + binding.longestIota, 0);

  c10::SmallVector<int64_t, 16> numbers;
  numbers.reserve(inputCount_);

  for (const auto& argument : arguments_) {
    if (const auto* constant = std::get_if<at::Tensor>(&argument)) {
      frame.slots.push_back(dataOf(*constant));
    } else if (std::holds_alternative<Iota>(argument)) {
      frame.slots.push_back(iota);
    } else if (const c10::IValue& input = inputs[std::get<size_t>(argument)]; input.isTensor()) {
      frame.slots.push_back(dataOf(input.toTensor()));
    } else {
      frame.slots.push_back(&numbers.emplace_back(bitsOf(input)));
    }
  }
  c10::SmallVector<at::Tensor, 8> results(results_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec& spec = binding.results[i];
    if (!results_[i].isFromCall)
      results[i] = at::detail::empty_strided_cpu(spec.sizes, spec.strides, spec.dtype);
    frame.slots.push_back(results[i].defined() ? results[i].mutable_data_ptr() : nullptr);
  }
  for (size_t i = 0; i < packed_.size(); ++i) {
    const auto& [argument, packing] = executable_.weights[i];
    frame.slots.push_back(
        packed_[i] ? packed_[i]->data()
                   : packedParameter(inputs[std::get<size_t>(arguments_[argument])].toTensor(), packing));
    if (frame.slots.back() == nullptr) return Outcome::Missed;
  }
  for (size_t i = 0; !writes_.empty() && i < arguments_.size(); ++i) {
    if (const auto* input = std::get_if<size_t>(&arguments_[i]); input != nullptr && writes_.contains(*input))
      frame.slots[i] = inputs[*input].toTensor().mutable_data_ptr();
  }
  frame.slots.resize(executable_.slots.size());  // For the results of calls.
  frame.slots.push_back(arena);

  if (const Outcome outcome = launch(binding.launchPlan, code_, binding.calls, frame);
      outcome != Outcome::Ran)
    return outcome;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results_[i].isFromCall) results[i] = frame.take(arguments_.size() + i);
    if (binding.versions[i] > 0 && !results[i].is_inference())
      results[i].unsafeGetTensorImpl()->set_version_counter(c10::VariableVersion(binding.versions[i]));
  }
  for (auto rise = binding.writes.begin(); const auto& [position, count] : writes_) {
    const at::Tensor& target = inputs[position].toTensor();
    c10::VariableVersion version = target.unsafeGetTensorImpl()->version_counter();
    if (!target.is_inference()) version.set_version(version.current_version() + *rise);
    ++rise;
  }
  if (hostTraps()) {  // Kernels never trap, and the original nodes may.
    const MaskedTraps masked;
    if (!std::ranges::all_of(results, isFinite)) return Outcome::Missed;
  }

  if (!outputGraph_) torch::jit::drop(stack, inputCount_);
  stack.insert(stack.end(), binding.outputNumbers.begin(), binding.outputNumbers.end());
  std::ranges::move(results, std::back_inserter(stack));
  if (outputGraph_) torch::jit::InterpreterState(*outputGraph_).run(stack);
  return Outcome::Ran;
}

}  // namespace torchgraft::runtime
