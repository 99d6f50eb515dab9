#pragma once

#include <torch/csrc/api/include/torch/version.h>

#include <map>
#include <string>

static_assert(TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 7, "PyTorch 2.7 or newer is needed");

namespace torchgraft::config {

/// Of torchgraft, and of the PyTorch that it was built for.
std::string versions();

/// Given a libtorch's build options: a message that names both versions if its ABI is another, or else
/// nothing.
inline std::string mismatchWith(const std::map<std::string, std::string>& options) {
  const std::string minor =
      std::to_string(TORCH_VERSION_MAJOR) + '.' + std::to_string(TORCH_VERSION_MINOR) + '.';
  const auto loaded = options.find("TORCH_VERSION");
  if (loaded == options.end() || loaded->second.starts_with(minor)) return "";
  return "torchgraft was built for PyTorch " TORCH_VERSION ", but this process has PyTorch " +
         loaded->second + ". Build torchgraft again, against that one.";
}

/// Throws std::runtime_error with that message.
void requireMatchingTorch();

}  // namespace torchgraft::config
