#include "csrc/runtime/packed_parameter.h"

#include "csrc/graph/counting_weight.h"
#include "csrc/runtime/append_only.h"
#include "csrc/runtime/worker.h"

namespace torchgraft::runtime {
namespace {

/// PyTorch leaves this field of a tensor to back ends, and the CPU's has no use for it. `detach` shares it.
class PackedCopies final : public c10::BackendMeta {
 public:
  static PackedCopies* of(const at::Tensor& tensor) {
    return dynamic_cast<PackedCopies*>(tensor.unsafeGetTensorImpl()->get_backend_meta());
  }

  explicit PackedCopies(const at::Tensor& tensor)
      : storage_(tensor.storage().unsafeGetStorageImpl()),
        watch_(StorageWatch::of(tensor, [] { return 1; })),
        isLost_(!watch_) {}

  bool isLost() const { return isLost_; }

  /// Null if update() is needed.
  void* find(const at::Tensor& tensor, const cpu::Packing& packing) {
    if (isLost_ || tensor.storage().unsafeGetStorageImpl() != storage_ || !watch_->isAt(generation_))
      return nullptr;
    credit_.earn();
    return copyOf(tensor, packing);
  }

  /// For one thread at a time.
  void* update(const at::Tensor& tensor, const cpu::Packing& packing) {
    isLost_ = isLost_ || tensor.storage().unsafeGetStorageImpl() != storage_ || !catchUp() ||
              (packing.filters && graph::countsPixels(tensor));
    if (isLost_) return nullptr;
    if (void* known = copyOf(tensor, packing)) return known;
    isLost_ = copies_.isFull();
    if (isLost_) return nullptr;
    auto copy = std::make_unique<Copy>(tensor.storage_offset(), packing, StorageWatch::pack(tensor, packing));
    return copies_.add(std::move(copy)).packed->data();
  }

 private:
  struct Copy {
    int64_t offset;
    cpu::Packing packing;
    std::shared_ptr<PackedWeight> packed;
  };

  void* copyOf(const at::Tensor& tensor, const cpu::Packing& packing) const {
    for (const Copy& copy : copies_.all()) {
      if (copy.offset == tensor.storage_offset() && copy.packing == packing) return copy.packed->data();
    }
    return nullptr;
  }

  bool catchUp() {
    if (watch_->isAt(generation_)) return true;
    const std::optional<uint64_t> generation = credit_.spend() ? watch_->catchUp() : std::nullopt;
    if (generation) generation_ = *generation;
    return generation.has_value();
  }

  const c10::StorageImpl* storage_;  ///< The watch keeps its address from being used again.
  std::shared_ptr<StorageWatch> watch_;
  std::atomic<bool> isLost_;
  std::atomic<uint64_t> generation_ = 0;
  RepackingCredit credit_;
  AppendOnly<Copy, 16> copies_;
};

}  // namespace

bool mayPackParameter(const at::Tensor& parameter) {
  if (const PackedCopies* copies = PackedCopies::of(parameter)) return !copies->isLost();
  return parameter.unsafeGetTensorImpl()->get_backend_meta() == nullptr;
}

void* packedParameter(const at::Tensor& parameter, const cpu::Packing& packing) {
  PackedCopies* copies = PackedCopies::of(parameter);
  void* packed = copies != nullptr ? copies->find(parameter, packing) : nullptr;
  if (packed != nullptr) return packed;
  Worker::instance().runHere([&] {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (!mayPackParameter(parameter)) return;
    try {
      if (PackedCopies::of(parameter) == nullptr)
        parameter.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<PackedCopies>(parameter));
      packed = PackedCopies::of(parameter)->update(parameter, packing);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory for a copy, it is read
                                       // in place.
    }
  });
  return packed;
}

}  // namespace torchgraft::runtime
