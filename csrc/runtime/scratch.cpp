#include "csrc/runtime/scratch.h"

#include <c10/core/CPUAllocator.h>

#include <mutex>
#include <set>
#include <thread>

#include "csrc/runtime/huge_pages.h"
#include "csrc/runtime/per_thread.h"
#include "csrc/runtime/worker.h"

namespace torchgraft::runtime {
namespace {

/// A thread may never be called again, so it keeps no buffer larger than this.
constexpr int64_t kMaxKeptBytes = int64_t{64} << 20;
/// Nor one larger than this, once another thread has made its recent calls without it.
constexpr int64_t kMaxIdleBytes = int64_t{4} << 20;
constexpr int kRecentCalls = 256;

/// A clock that is cheap to read. It advances whenever a thread starts to count its recent calls.
std::atomic<uint64_t> epoch;
/// Those over kMaxIdleBytes. Without any, no thread looks at another's.
std::atomic<int> largeBuffers;

void withAllThreads(const std::function<void(std::set<Scratch*>&)>& task) {
  static std::mutex mutex;
  static auto& all = *new std::set<Scratch*>;  // Threads may end during exit.
  Worker::instance().runHere([&] {
    const std::scoped_lock lock(mutex);
    task(all);
  });
}

}  // namespace

void* ScratchBuffer::grow(int64_t bytes) {
  release();
  try {
    memory_ = c10::GetCPUAllocator()->allocate(std::max<int64_t>(bytes, 1));
    bytes_ = bytes;
    if (bytes_ > kMaxIdleBytes) ++largeBuffers;
    askForHugePages(memory_.get(), bytes);
  } catch (const c10::Error&) {
    return nullptr;  // The original nodes may need less, and otherwise raise the error that the host knows.
  }
  return memory_.get();
}

void ScratchBuffer::trim() {
  if (bytes_ > 2 * std::exchange(needed_, 0)) release();
}

void ScratchBuffer::release() {
  if (bytes_ > kMaxIdleBytes) --largeBuffers;
  memory_.clear();
  bytes_ = -1;
}

Scratch::Scratch() {
  withAllThreads([&](std::set<Scratch*>& all) { all.insert(this); });
}

Scratch::~Scratch() {
  withAllThreads([&](std::set<Scratch*>& all) { all.erase(this); });
}

Scratch::Lease::Lease() : scratch_(perThread<Scratch>()) {
  if (scratch_.leases_++ > 0) return;
  while (scratch_.isBusy_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
}

Scratch::Lease::~Lease() {
  if (--scratch_.leases_ > 0) return;
  scratch_.endCall();
  scratch_.isBusy_.clear(std::memory_order_release);
}

void Scratch::endCall() {
  const bool isUnwanted = isUnwanted_ && isUnwanted_.exchange(false);
  for (ScratchBuffer* buffer : buffers()) {
    if (isUnwanted || buffer->bytes() > kMaxKeptBytes) buffer->release();
  }
  if (calls_++ == 0) firstEpoch_ = ++epoch;
  lastEpoch_ = epoch.load(std::memory_order_relaxed);
  if (calls_ < kRecentCalls) return;
  calls_ = 0;
  for (ScratchBuffer* buffer : buffers()) buffer->trim();
  if (largeBuffers == 0) return;
  withAllThreads([&](std::set<Scratch*>& all) {
    for (Scratch* other : all)
      other->releaseIfIdle([&](const ScratchBuffer& buffer) {
        return other->lastEpoch_ < firstEpoch_ && buffer.bytes() > kMaxIdleBytes;
      });
  });
}

bool Scratch::releaseIfIdle(const std::function<bool(const ScratchBuffer&)>& isUnwanted) {
  if (isBusy_.test_and_set(std::memory_order_acquire)) return false;
  for (ScratchBuffer* buffer : buffers()) {
    if (isUnwanted(*buffer)) buffer->release();
  }
  isBusy_.clear(std::memory_order_release);
  return true;
}

void releaseScratch() {
  withAllThreads([](std::set<Scratch*>& all) {
    for (Scratch* scratch : all) {
      if (!scratch->releaseIfIdle([](const ScratchBuffer&) { return true; })) scratch->isUnwanted_ = true;
    }
  });
}

}  // namespace torchgraft::runtime
