cmake_minimum_required(VERSION 3.22)
file(STRINGS torchgraft/_version.py version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(torchgraft VERSION ${version} LANGUAGES CXX)

option(TORCHGRAFT_WITH_LLVM "Compile for the CPU. Without it, only the passes and PyTorch's own fuser remain." ON)
option(TORCHGRAFT_BUILD_TESTS "Build the GoogleTest suite and the examples" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()

include(cmake/Torch.cmake)

# The kernel compiler. It knows nothing of PyTorch.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/tensor/*.cpp csrc/cpu/*.cpp)
if(TORCHGRAFT_WITH_LLVM)
  list(FILTER kernel_sources EXCLUDE REGEX "/without_llvm.cpp$")
else()
  list(FILTER kernel_sources EXCLUDE REGEX "/(jit|translate|vector_builder).cpp$")
endif()
add_library(torchgraft_backend STATIC ${kernel_sources})
target_include_directories(torchgraft_backend PUBLIC . include)
if(TORCHGRAFT_WITH_LLVM)
  include(cmake/Llvm.cmake)
  target_link_libraries(torchgraft_backend PRIVATE torchgraft::llvm)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
     csrc/config/*.cpp csrc/diagnostics/*.cpp csrc/graph/*.cpp csrc/ops/*.cpp csrc/pattern/*.cpp csrc/plugin/*.cpp
     csrc/rewrite/*.cpp csrc/runtime/*.cpp csrc/symbolic/*.cpp passes/*.cpp)
add_library(torchgraft_objects OBJECT ${core_sources})
find_library(RE2_LIBRARY re2 HINTS "${TORCH_ROOT}/lib" REQUIRED)
target_link_libraries(torchgraft_objects PUBLIC torchgraft_backend torchgraft::torch "${RE2_LIBRARY}")
set_source_files_properties(csrc/config/version.cpp PROPERTIES COMPILE_DEFINITIONS TORCHGRAFT_VERSION="${version}"
                                                                SKIP_PRECOMPILE_HEADERS ON)
# at::parallel_for is inline, and serial without OpenMP. It must be libtorch's libgomp, which only GCC can use.
# Builds of libtorch name that library differently, so its functions are left for libtorch to bring.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(torchgraft_objects PRIVATE -fopenmp)
  target_link_options(torchgraft_objects INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-fopenmp>)
  set(openmp GOMP_parallel omp_get_num_threads omp_get_thread_num omp_set_num_threads omp_pause_resource_all)
  list(TRANSFORM openmp PREPEND LINKER:--ignore-unresolved-symbol=)
else()
  message(WARNING "Each kernel will run on one thread. Build with GCC to use PyTorch's thread pool.")
endif()
target_precompile_headers(torchgraft_objects PRIVATE <torch/csrc/jit/ir/ir.h> <torch/csrc/jit/ir/alias_analysis.h>)

# Each library exports only what its map names, so the plugin can share a process with another copy of LLVM.
# Neither has a search path, and neither can be unloaded: they have handlers for fork and exit.
function(seal library map)
  set(map "${PROJECT_SOURCE_DIR}/cmake/${map}")
  set_target_properties(${library} PROPERTIES LINK_DEPENDS "${map}")
  target_link_options(${library} PRIVATE "LINKER:--version-script,${map}" LINKER:--gc-sections LINKER:--no-undefined
                      LINKER:-z,nodelete ${ARGN})
endfunction()

add_library(torchgraft_core SHARED)
target_include_directories(torchgraft_core INTERFACE include)
target_link_libraries(torchgraft_core PRIVATE torchgraft_objects PUBLIC torchgraft::torch)
seal(torchgraft_core exports.map ${openmp})

# The loader. A preloaded libstdc++ would stand in for the newer one that a host may bring.
add_library(torchgraft SHARED csrc/loader/loader.cpp)
target_include_directories(torchgraft PRIVATE .)
target_link_libraries(torchgraft PRIVATE torchgraft::torch_headers ${CMAKE_DL_LIBS})
seal(torchgraft loader.map -static-libstdc++ -static-libgcc LINKER:--as-needed)

if(Python_FOUND)
  include(cmake/Python.cmake)
endif()
include(cmake/Install.cmake)

if(TORCHGRAFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
