#!/usr/bin/env bash
# Builds with Clang's sanitizers, after `make build`, and runs what each of them can check.
#
#   tools/sanitize.sh address    AddressSanitizer and UBSan: the C++ tests, libFuzzer, and 500 random programs
#   tools/sanitize.sh thread     ThreadSanitizer: the concurrency tests
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD python=$PWD/.venv/bin/python build=$PWD/build/${1:?address or thread}
tools/install_packages.sh sanitize
ASAN_SYMBOLIZER_PATH=$(command -v llvm-symbolizer-19) && export ASAN_SYMBOLIZER_PATH

build_with() { # FLAGS TARGET...
  cmake -S . -B "$build" -G Ninja -DPython_EXECUTABLE="$python" -DTORCHGRAFT_BUILD_TESTS=ON \
    -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-gline-tables-only $1"
  cmake --build "$build" --target "${@:2}"
  cd "$build"
}

if [[ $1 == thread ]]; then
  build_with -fsanitize=thread graph_test
  # The sanitizer cannot see the synchronization inside libtorch and libgomp.
  OMP_NUM_THREADS=1 TSAN_OPTIONS=ignore_noninstrumented_modules=1 \
    test/graph_test --gtest_filter='Concurrency*' --gtest_repeat=10 --gtest_brief
  exit
fi

# The check of function types reads the bytes before a callee, and generated code may start a page.
build_with "-D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function -fno-sanitize-recover=all -shared-libsan" all
runtime=$(clang++-22 -print-file-name=libclang_rt.asan-x86_64.so)
export LD_LIBRARY_PATH=${runtime%/*}
ctest --output-on-failure

# The parser's seeds are the quoted texts in the tests of patterns.
mkdir -p texts
cat "$root"/test/graph/{pattern,rewrite}_test.cpp "$root"/python_tests/test_{find,rewrite}.py |
  grep -oP '"\K[^"]*\([^"]*(?=")' | split --lines 1 --suffix-length 3 - texts/
LD_PRELOAD=$runtime test/parser_fuzzer -max_total_time=180 -timeout=10 -verbosity=0 -print_final_stats=1 texts
LD_PRELOAD=$runtime test/cache_fuzzer -max_total_time=60 -verbosity=0 -print_final_stats=1

cp -r "$root"/{torchgraft,python_tests} .
cmake --install . --component python --prefix .
ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD="$runtime libstdc++.so.6" "$python" -m python_tests.fuzzing 0 500
