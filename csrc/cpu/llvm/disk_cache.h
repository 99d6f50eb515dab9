#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace torchgraft::cpu {

/// A cryptographic hash, in hexadecimal. It is LLVM's, so a build without that has no use for a cache.
std::string digestOf(std::string_view bytes);

/// Object files in a folder, which threads and processes may share. No fault of the disk is an error.
class DiskCache {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Makes the folder. Entries of other `versions` are misses. `warn` is called once at most.

  DiskCache(const std::filesystem::path& folder, uint64_t maxBytes, std::string versions, Warn warn);

  /// False if the path is no folder, or one that other users can write. `warn` has then been called.
  bool isUsable() const { return isUsable_; }
  const std::filesystem::path& folder() const { return folder_; }
  const std::string& versions() const { return versions_; }

  /// `key` is a file name.
  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, const std::string& object);

 private:
  std::filesystem::path pathOf(const std::string& key) const;
  std::string headerOf(const std::string& key, std::string_view object) const;
  void evict() const;
  void warnOnce(const std::string& message);
  void warnOfWriting();

  std::filesystem::path folder_;
  uint64_t maxBytes_;
  std::string versions_;
  Warn warn_;
  bool isUsable_ = false;
  std::atomic_flag hasWarned_;
};

}  // namespace torchgraft::cpu
