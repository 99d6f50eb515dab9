// Once loaded, puts every CPU tensor against a page that cannot be touched: by turns at its start and its
// end.
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <atomic>

namespace {

constexpr size_t kPage = 4096;

/// A mapping is a page that holds its length, a guard, the data's pages, and another guard.
void release(void* data) {
  char* const start = static_cast<char*>(data) - reinterpret_cast<uintptr_t>(data) % kPage - 2 * kPage;
  munmap(start, *reinterpret_cast<size_t*>(start));
}

class GuardedAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const size_t inside = (bytes + kPage - 1) / kPage * kPage;
    const size_t length = inside + 3 * kPage;
    void* const start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char* const first = static_cast<char*>(start) + 2 * kPage;
    TORCH_CHECK(start != MAP_FAILED && mprotect(start, kPage, PROT_READ | PROT_WRITE) == 0 &&
                    mprotect(first, inside, PROT_READ | PROT_WRITE) == 0,
                "out of memory");
    *static_cast<size_t*>(start) = length;
    const bool isAtEnd = ++count_ % 3 != 0;
    char* const data = first + (isAtEnd ? inside - bytes : 0);
    return {data, data, release, c10::kCPU};
  }

  /// oneDNN allocates through this interface.
  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  std::atomic<size_t> count_ = 0;
};

[[maybe_unused]] const bool kIsInstalled = (c10::SetCPUAllocator(new GuardedAllocator, UINT8_MAX), true);

}  // namespace
