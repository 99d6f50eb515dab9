// A host without libtorch, as Triton is: server MODEL.pt [LIBRARY.so ...] BACKEND.so
// Loads each library privately, and runs the main() of the last.
#include <dlfcn.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: server MODEL.pt [LIBRARY.so ...] BACKEND.so\n";
    return 2;
  }
  void* run = nullptr;
  for (int i = 2; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr || (i + 1 == argc && (run = dlsym(library, "main")) == nullptr)) {
      std::cerr << dlerror() << '\n';
      return 1;
    }
  }
  return reinterpret_cast<int (*)(int, char**)>(run)(2, argv);
}
