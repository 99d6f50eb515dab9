#include "csrc/runtime/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "csrc/tensor/size.h"

namespace torchgraft::runtime {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kLargeWeight = int64_t{128} << 10;
constexpr int64_t kReservedBytes = 8 * kHugePage;

using Pages = std::span<char>;

void unmap(Pages pages) {
  if (!pages.empty()) munmap(pages.data(), pages.size());
}

void tellProfiler(Pages pages, int sign) {
  c10::reportMemoryUsageToProfiler(pages.data(), sign * std::ssize(pages), 0, 0, c10::DeviceType::CPU);
}

/// Empty if the system has none.
Pages reserve(int64_t bytes) {
  size_t space = bytes + kHugePage;
  void* start = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  auto* const mapped = static_cast<char*>(start);
  auto* const aligned = static_cast<char*>(std::align(kHugePage, bytes, start, space));
  unmap({mapped, aligned});
  askForHugePages(aligned, bytes);
  return {aligned, space};
}

}  // namespace

void askForHugePages(void* memory, int64_t bytes) {
  size_t space = bytes;
  if (std::align(kHugePage, kHugePage, memory, space) != nullptr)
    madvise(memory, space / kHugePage * kHugePage, MADV_HUGEPAGE);
}

c10::DataPtr allocateWeight(int64_t bytes) {
  // A host with an allocator of its own has its reasons.
  if (bytes < kLargeWeight || c10::GetCPUAllocator() != c10::GetDefaultCPUAllocator())
    return c10::GetCPUAllocator()->allocate(bytes);

  static Pages unused;
  if (std::ssize(unused) < bytes)
    unmap(std::exchange(unused, reserve(tensor::roundUp(bytes, kHugePage) + kReservedBytes)));
  if (unused.empty()) return c10::GetCPUAllocator()->allocate(bytes);
  // Each weight has whole pages, and gives them back by itself.
  auto* const pages = new Pages(unused.first(bytes));
  unused = unused.subspan(tensor::roundUp(bytes, getpagesize()));
  tellProfiler(*pages, 1);
  const auto release = [](void* context) {
    const std::unique_ptr<Pages> own(static_cast<Pages*>(context));
    tellProfiler(*own, -1);
    unmap(*own);
  };
  return {pages->data(), pages, release, c10::DeviceType::CPU};
}

}  // namespace torchgraft::runtime
