// Huge pages take a small part of the faults to map, and of the TLB to use. The system may ignore the
// request.
#pragma once

#include <c10/core/Allocator.h>

namespace torchgraft::runtime {

/// For those that lie wholly inside the memory.
void askForHugePages(void* memory, int64_t bytes);

/// Places a large weight right after the last one, so that they share huge pages, and a kernel that
/// prefetches past the end of its weight gets the next. For one thread at a time.
c10::DataPtr allocateWeight(int64_t bytes);

}  // namespace torchgraft::runtime
