#include "csrc/runtime/routine.h"

#include <numeric>

#include "csrc/runtime/launch.h"
#include "csrc/runtime/packed_parameter.h"

namespace torchgraft::runtime {
namespace {

using Iota = ops::Lowered::Iota;

int64_t bitsOf(const c10::IValue& number) {
  return number.isInt() ? number.toInt() : std::bit_cast<int64_t>(number.toDouble());
}

}  // namespace

void* dataOf(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const auto* start = static_cast<const char*>(impl.unsafe_storage().data());
  if (start == nullptr) return const_cast<void*>(tensor.const_data_ptr());  // Raises, unless it is empty.
  return const_cast<char*>(start) + impl.storage_offset() * impl.dtype().itemsize();
}

Routine::Routine(const tensor::Program& program, Arguments arguments, std::set<size_t> written,
                 const config::Config& config)
    : config_(config), arguments_(std::move(arguments)), written_(std::move(written)) {
  auto [executable, code] = passes::compileProgram(program, config);
  executable_ = std::move(executable);
  code_ = std::move(code);
  for (const auto& [argument, packing] : executable_.weights) {
    const auto* constant = std::get_if<at::Tensor>(&arguments_[argument]);
    if (constant != nullptr) watches_.push_back(StorageWatch::of(*constant, [] { return 1; }));
    packed_.push_back(constant != nullptr ? StorageWatch::pack(*constant, packing) : nullptr);
  }
}

std::vector<at::Tensor> Routine::packedConstants() const {
  std::vector<at::Tensor> constants;
  for (const auto& weight : executable_.weights) {
    if (const auto* constant = std::get_if<at::Tensor>(&arguments_[weight.argument]))
      constants.push_back(*constant);
  }
  return constants;
}

bool Routine::canPackParameters(at::ArrayRef<c10::IValue> inputs) const {
  bool canPack = true;  // Each that cannot is to be found out now, so that the next plan will do.
  for (const auto& [argument, packing] : executable_.weights) {
    if (const auto* input = std::get_if<size_t>(&arguments_[argument]))
      canPack &= packedParameter(inputs[*input].toTensor(), packing) != nullptr;
  }
  return canPack;
}

Routine::Binding Routine::bind(std::span<const int64_t> symbols) const {
  Binding binding{cpu::bind(executable_, config_.machine, symbols)};
  for (const auto& argument : arguments_) {
    if (const auto* iota = std::get_if<Iota>(&argument))
      binding.longestIota = std::max(binding.longestIota, ops::evaluate({iota->count}, symbols)[0]);
  }
  return binding;
}

Outcome Routine::run(const Binding& binding, at::ArrayRef<c10::IValue> inputs, at::ArrayRef<void*> memory,
                     Frame& frame) const {
  char* const arena = frame.reserveArena(binding.launchPlan.arenaBytes + binding.longestIota * 8);
  if (arena == nullptr) return Outcome::Missed;
  auto* const iota = reinterpret_cast<int64_t*>(arena + binding.launchPlan.arenaBytes);
  std::iota(iota, iota + binding.longestIota, 0);

  c10::SmallVector<int64_t, 16> numbers;
  numbers.reserve(inputs.size());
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
  frame.slots.append(memory.begin(), memory.end());
  for (size_t i = 0; i < packed_.size(); ++i) {
    const auto& [argument, packing] = executable_.weights[i];
    frame.slots.push_back(
        packed_[i] ? packed_[i]->data()
                   : packedParameter(inputs[std::get<size_t>(arguments_[argument])].toTensor(), packing));
    if (frame.slots.back() == nullptr) return Outcome::Missed;
  }
  for (size_t i = 0; !written_.empty() && i < arguments_.size(); ++i) {
    if (const auto* input = std::get_if<size_t>(&arguments_[i]);
        input != nullptr && written_.contains(*input))
      frame.slots[i] = inputs[*input].toTensor().mutable_data_ptr();
  }
  frame.slots.resize(executable_.slots.size());  // For the results of calls.
  frame.slots.push_back(arena);
  return launch(binding.launchPlan, code_, binding.calls, frame);
}

}  // namespace torchgraft::runtime
