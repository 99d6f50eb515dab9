#include "csrc/runtime/weights.h"

#include <c10/core/CPUAllocator.h>

namespace torchgraft::runtime {

std::shared_ptr<PackedWeights> PackedWeights::of(const torch::jit::Graph& graph) {
  static std::mutex mutex;
  static auto& sets = *new std::map<const torch::jit::Graph*, std::weak_ptr<PackedWeights>>;
  const std::scoped_lock lock(mutex);
  std::erase_if(sets, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<PackedWeights> set = sets[&graph].lock();
  if (!set) sets[&graph] = set = std::make_shared<PackedWeights>();
  return set;
}

void* PackedWeights::get(const at::Tensor& weight, const kernel::Packing& packing) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[{weight.unsafeGetTensorImpl(), packing}];
  if (!entry.packed) {
    c10::DataPtr packed = c10::GetCPUAllocator()->allocate(packing.bytes());
    packing.pack(weight.const_data_ptr(), packed.get());
    entry = {weight, std::move(packed)};
  }
  return entry.packed.get();
}

}  // namespace torchgraft::runtime
