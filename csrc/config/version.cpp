#include "csrc/config/version.h"

#include <cstdio>
#include <stdexcept>

namespace caffe2 {
/// PyTorch 2.7 installs no header for it.
// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
[[gnu::visibility("default")]] const std::map<std::string, std::string>& GetBuildOptions();
}  // namespace caffe2

namespace torchgraft::config {
namespace {

/// Before the library's other initializers, which a mismatch may crash.
[[gnu::constructor(101)]] void announceMismatch() {
  try {
    requireMatchingTorch();
  } catch (const std::runtime_error& mismatch) {
    static_cast<void>(std::fprintf(stderr, "%s\n", mismatch.what()));
  }
}

}  // namespace

std::string versions() {
  return "torchgraft " TORCHGRAFT_VERSION " PyTorch " TORCH_VERSION;
}

void requireMatchingTorch() {
  const std::string mismatch = mismatchWith(caffe2::GetBuildOptions());
  if (!mismatch.empty()) throw std::runtime_error(mismatch);
}

}  // namespace torchgraft::config
