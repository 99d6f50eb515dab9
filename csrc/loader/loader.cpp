// libtorchgraft.so: loads the plugin from beside itself, once the process has a libtorch.
//
// LD_PRELOAD brings this file into every child of a host, so it needs only libc. The plugin names no folder,
// and so binds to the libtorch that is there. A host may load that later: to learn of it, the loader stands
// in front of two of its functions. Standing in front of dlopen would change where the host's libraries are
// found.
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "csrc/config/version.h"

namespace {

constexpr const char* kPlugin = "libtorchgraft_core.so";

const char* ownFile() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&ownFile), &self);
  return self.dli_fname;
}

void* loadedTorch() {
  return dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
}

void tell(const std::string& message) {
  static_cast<void>(std::fprintf(stderr, "%s\n", message.c_str()));
}

/// Settled at the start, since the host may change its folder. Never destroyed: it may run models during
/// exit.
const std::string& pluginPath() {
  static const auto& kPath = *new std::string([] {
    std::error_code ignored;  // dlopen() then fails too.
    return std::filesystem::canonical(ownFile(), ignored).replace_filename(kPlugin);
  }());
  return kPath;
}

void* openPlugin() {
  // A second copy would register every operator again.
  if (void* known = dlopen(kPlugin, RTLD_NOW | RTLD_NOLOAD)) return known;
  void* torch = loadedTorch();
  if (torch == nullptr) {
    tell("torchgraft stays off: this process has PyTorch, but not as the shared library libtorch_cpu.so.");
    return nullptr;
  }
  using BuildOptions = const std::map<std::string, std::string>&();
  const auto options = reinterpret_cast<BuildOptions*>(dlsym(torch, "_ZN6caffe215GetBuildOptionsB5cxx11Ev"));
  const std::string mismatch =
      options != nullptr
          ? torchgraft::config::mismatchWith(options())
          : "torchgraft stays off: the PyTorch of this process has the C++ ABI of before C++11.";
  if (!mismatch.empty()) {
    tell(mismatch);
    return nullptr;
  }
  void* plugin = dlopen(pluginPath().c_str(), RTLD_NOW);
  if (plugin == nullptr) tell(std::string("torchgraft stays off: ") + dlerror());
  return plugin;
}

std::atomic<bool> hasTried = false;

/// Null if it cannot be loaded. No lock is held: the caller may already hold that of dlopen.
void* plugin() {
  static std::atomic<void*> handle = nullptr;
  if (!hasTried) {
    handle = openPlugin();
    hasTried = true;
  }
  return handle;
}

/// libtorch's definition of one of the functions below. A host may have loaded it privately, under any name.
template <class Function>
Function* original(const char* name) {
  std::vector<std::string> files;
  const auto note = [](dl_phdr_info* library, size_t /*size*/, void* all) {
    static_cast<std::vector<std::string>*>(all)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &files);
  for (const std::string& file : files) {
    void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* function = dlsym(library, name);
    // Another copy of the loader is no libtorch.
    Dl_info owner;
    if (function != nullptr && dladdr(function, &owner) != 0 && owner.dli_fname == file &&
        dlsym(library, "torchgraft_is_loader") == nullptr)
      return reinterpret_cast<Function*>(function);
    dlclose(library);
  }
  tell(std::string("torchgraft: no library of this process defines ") + name);
  std::abort();
}

[[gnu::constructor]] void start() {
  const int error = errno;  // A program starts with none.
  pluginPath();
  if (loadedTorch() != nullptr) {
    plugin();
  } else {
    dlopen(ownFile(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);  // After dlopen too, a later libtorch finds us.
  }
  errno = error;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const bool torchgraft_is_loader =
    true;  // NOLINT(readability-identifier-naming)

namespace c10 {

/// `import torch` calls this.
[[gnu::visibility("default")]] void initLogging() {  // NOLINT(misc-use-internal-linkage)
  original<void()>("_ZN3c1011initLoggingEv")();
  if (loadedTorch() != nullptr) plugin();
}

}  // namespace c10

namespace torch::jit {

/// libtorch calls this just before it makes a function's executor.
[[gnu::visibility("default")]] std::atomic<bool>& getExecutorMode() {  // NOLINT(misc-use-internal-linkage)
  static std::atomic<std::atomic<bool>*> mode = nullptr;
  static std::atomic<void (*)()> notify = nullptr;
  thread_local bool isInside = false;
  if (mode == nullptr) mode = &original<std::atomic<bool>&()>("_ZN5torch3jit15getExecutorModeEv")();
  if (!std::exchange(isInside, true)) {
    if (notify == nullptr && plugin() != nullptr)
      notify = reinterpret_cast<void (*)()>(dlsym(plugin(), "torchgraft_before_executor"));
    if (notify != nullptr) notify.load()();
    isInside = false;
  }
  return *mode;
}

}  // namespace torch::jit
