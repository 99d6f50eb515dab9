#include "csrc/runtime/storage_watch.h"

#include <c10/core/impl/COW.h>
#include <c10/util/ParallelGuard.h>

#include <mutex>

#include "csrc/runtime/huge_pages.h"

namespace torchgraft::runtime {
namespace {

namespace cow = c10::impl::cow;

struct Registry {
  std::mutex mutex;  ///< Also guards all that changes in a watch.
  std::unordered_map<const c10::StorageImpl*, std::weak_ptr<StorageWatch>> watches;
  size_t sweptSize = 0;

  std::shared_ptr<StorageWatch> find(const c10::StorageImpl* storage) const {
    const auto entry = watches.find(storage);
    return entry == watches.end() ? nullptr : entry->second.lock();
  }

  void add(const c10::StorageImpl* storage, const std::shared_ptr<StorageWatch>& watch) {
    if (watches.size() > 2 * sweptSize) {
      std::erase_if(watches, [](const auto& entry) { return entry.second.expired(); });
      sweptSize = watches.size();
    }
    watches[storage] = watch;
  }
};

Registry& registry() {
  static Registry& instance = *new Registry;  // Other threads may run during exit.
  return instance;
}

/// PyTorch clears the mark with no lock, and refuses to inside a parallel loop. Custom operators ask for
/// mutable pointers in both ways, also to read.
template <class Storage>
void clearMarkSafely(Storage* storage) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const c10::ParallelGuard outsideLoops(false);
  using namespace cow;  // Which has no materialize_cow in older versions.
  if (is_cow_data_ptr(storage->data_ptr())) materialize_cow(storage);
}

/// Older versions of PyTorch have no such hook.
template <class Storage>
void hookClearing(Storage& storage) {
  if constexpr (requires { storage.clear_materializer(); }) {
    storage.clear_materializer();
    storage.set_materializer(clearMarkSafely<Storage>);
  }
}

}  // namespace

PackedWeight::PackedWeight(const at::Tensor& source, cpu::Packing packing)
    : offset_(source.storage_offset() * source.element_size()),
      packing_(std::move(packing)),
      memory_(allocateWeight(packing_.bytes())) {
  fillFrom(*source.storage().unsafeGetStorageImpl());
}

void PackedWeight::fillFrom(const c10::StorageImpl& storage) {
  packing_.pack(static_cast<const char*>(storage.data()) + offset_, memory_.get());
}

StorageWatch::StorageWatch(const at::Tensor& tensor)
    : reservation_(tensor.storage().getWeakStorageImpl()),
      storage_(*tensor.storage().unsafeGetStorageImpl()),
      counter_(tensor.unsafeGetTensorImpl()->version_counter()),
      bytes_(storage_.nbytes()),
      probeStep_(tensor.is_cpu() && bytes_ >= 8 ? (bytes_ - 8) / 3 : 0),
      wasResizable_(storage_.resizable()),
      holders_(tensor.storage().use_count()) {}

std::shared_ptr<StorageWatch> StorageWatch::of(const at::Tensor& tensor,
                                               const std::function<size_t()>& knownHolders) {
  const c10::Storage& storage = tensor.storage();
  const std::scoped_lock lock(registry().mutex);
  if (auto known = registry().find(storage.unsafeGetStorageImpl())) return known;
  // numpy() turns resizing off. So does loading a file, and then only the count of holders tells.
  if (!storage.resizable() && storage.use_count() > 1 && storage.use_count() > knownHolders()) return nullptr;
  std::shared_ptr<StorageWatch> watch(new StorageWatch(tensor));
  if (!watch->mark()) return nullptr;
  registry().add(storage.unsafeGetStorageImpl(), watch);
  return watch;
}

std::shared_ptr<PackedWeight> StorageWatch::pack(const at::Tensor& tensor, const cpu::Packing& packing) {
  const std::scoped_lock lock(registry().mutex);
  const std::shared_ptr<StorageWatch> watch = registry().find(tensor.storage().unsafeGetStorageImpl());
  if (!watch) return std::make_shared<PackedWeight>(tensor, packing);
  std::weak_ptr<PackedWeight>& known = watch->packed_[{tensor.storage_offset(), packing}];
  std::shared_ptr<PackedWeight> packed = known.lock();
  if (!packed) known = packed = std::make_shared<PackedWeight>(tensor, packing);
  return packed;
}

std::optional<uint64_t> StorageWatch::catchUp() {
  const std::scoped_lock lock(registry().mutex);
  if (!isLost_ && !isIntact()) {
    ++generation_;
    isLost_ = !canMarkAgain() || !mark();
    for (const auto& [key, known] : packed_) {
      if (const auto packed = known.lock(); packed && !isLost_) packed->fillFrom(storage_);
    }
  }
  return isLost_ ? std::nullopt : std::optional(generation_.load());
}

bool StorageWatch::canMarkAgain() const {
  return version() != version_ && storage_.nbytes() == bytes_ && storage_.resizable() == wasResizable_ &&
         reservation_.use_count() <= holders_;
}

/// Fails for memory that belongs to someone else: shared, mapped from a file, or lent by NumPy or the host.
bool StorageWatch::mark() {
  version_ = version();
  if (!cow::lazy_clone_storage(storage_) || !cow::is_cow_data_ptr(storage_.data_ptr())) return false;
  hookClearing(storage_);
  deleter_ = storage_.data_ptr().get_deleter();
  probes_ = probe();
  return true;
}

}  // namespace torchgraft::runtime
