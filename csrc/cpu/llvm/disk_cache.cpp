#include "csrc/cpu/llvm/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace torchgraft::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".torchgraft";

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  /// Sets errno if it returns false.
  bool write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      if (count < 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

 private:
  int descriptor_;
};

/// Whoever can write an entry can run code in this process.
bool isTrusted(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, uint64_t maxBytes, std::string versions, Warn warn)
    : folder_(fs::absolute(folder / "").parent_path()),
      maxBytes_(maxBytes),
      versions_(std::move(versions)),
      warn_(std::move(warn)) {
  std::error_code ignored;  // mkdir() then fails too.
  fs::create_directories(folder_.parent_path(), ignored);
  struct stat status{};
  if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) || stat(folder_.c_str(), &status) != 0) {
    warnOfWriting();
  } else if (!S_ISDIR(status.st_mode)) {
    warnOnce("torchgraft compiles without a cache: the cache folder " + folder_.string() + " is a file.");
  } else if (!isTrusted(status)) {
    warnOnce("torchgraft compiles without a cache: other users can write the cache folder " +
             folder_.string() +
             ", which holds machine code. Use one that you or root own, and run chmod go-w on it.");
  } else {
    isUsable_ = true;
  }
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  // The file is checked, since the folder may have been replaced.
  const File file(open(pathOf(key).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !isTrusted(status) ||
      static_cast<uint64_t>(status.st_size) > maxBytes_)
    return std::nullopt;
  std::string entry(status.st_size, '\0');
  if (::read(file.descriptor(), entry.data(), entry.size()) != status.st_size) return std::nullopt;
  const std::string object = entry.substr(entry.find('\n') + 1);
  if (entry != headerOf(key, object) + object) return std::nullopt;
  futimens(file.descriptor(), nullptr);  // Eviction goes by this time.
  return object;
}

void DiskCache::write(const std::string& key, const std::string& object) {
  // With the same extension, so that one that a crash leaves behind is evicted in its turn.
  std::string draft = pathOf(key + "-XXXXXX");
  const File file(mkostemps(draft.data(), kExtension.size(), O_CLOEXEC));
  if (file.descriptor() < 0) return warnOfWriting();
  if (!file.write(headerOf(key, object) + object) || rename(draft.c_str(), pathOf(key).c_str()) != 0) {
    if (errno != ENOENT) warnOfWriting();  // Unless another process has evicted the draft.
    unlink(draft.c_str());
  }
  evict();
}

fs::path DiskCache::pathOf(const std::string& key) const {
  return folder_ / (key + std::string(kExtension));
}

std::string DiskCache::headerOf(const std::string& key, std::string_view object) const {
  return versions_ + ' ' + key + ' ' + digestOf(object) + '\n';
}

/// Keeps the entries that were used last. Any file may vanish meanwhile.
void DiskCache::evict() const {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    const uint64_t bytes = file->file_size(error);
    if (!error) entries.emplace_back(file->last_write_time(error), bytes, file->path());
  }
  std::ranges::sort(entries, std::greater());
  uint64_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    if ((total += bytes) > maxBytes_) fs::remove(path, error);
  }
}

void DiskCache::warnOnce(const std::string& message) {
  if (!hasWarned_.test_and_set()) warn_(message);
}

/// The cause is in errno.
void DiskCache::warnOfWriting() {
  const std::string cause = std::generic_category().message(errno);
  warnOnce("torchgraft cannot write to the cache folder " + folder_.string() + ": " + cause +
           ". New plans are not kept.");
}

}  // namespace torchgraft::cpu
