# Defines torchgraft::torch, from a plain libtorch or else from the `torch` package of Python_EXECUTABLE.
# find_package(Torch) is of no use here: on a CUDA wheel it demands a CUDA toolkit.
set(TORCH_ROOT "" CACHE PATH "A libtorch, with include/ and lib/. The Python package is then not built.")
if(NOT TORCH_ROOT AND NOT Python_EXECUTABLE)
  find_path(libtorch lib/libtorch_cpu.so PATHS ${CMAKE_PREFIX_PATH} ${Torch_DIR} PATH_SUFFIXES ../.. ../../..
            NO_DEFAULT_PATH NO_CACHE)
  set(TORCH_ROOT "${libtorch}")
endif()

if(NOT TORCH_ROOT)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -W ignore -c
            "import torch; print(torch.__path__[0], torch.__version__,
            getattr(torch._C, '_PYBIND11_BUILD_ABI', None), sep=';', end='')"
    OUTPUT_VARIABLE torch_facts
    RESULT_VARIABLE torch_missing)
  if(torch_missing OR NOT Python_FOUND)
    message(FATAL_ERROR "No PyTorch was found. Pass -DTORCH_ROOT=FOLDER for a libtorch, or give a Python "
                        "(${Python_EXECUTABLE}) its headers and run: pip install torch==2.14.1")
  endif()
  list(POP_FRONT torch_facts TORCH_ROOT TORCH_PACKAGE_VERSION TORCH_PYBIND11_ABI)
endif()

# In conda-forge's package the libraries are links into the environment, which also has the headers.
file(REAL_PATH "${TORCH_ROOT}/lib/libtorch_cpu.so" torch_library)
cmake_path(GET torch_library PARENT_PATH torch_libraries)
cmake_path(GET torch_libraries PARENT_PATH TORCH_ROOT)
if(NOT EXISTS "${torch_library}" OR NOT EXISTS "${TORCH_ROOT}/include/torch/csrc/jit/ir/ir.h")
  message(FATAL_ERROR "${TORCH_ROOT} is no libtorch: it needs lib/libtorch_cpu.so, and the headers in include/")
endif()

add_library(torchgraft::torch_headers INTERFACE IMPORTED)
target_include_directories(torchgraft::torch_headers INTERFACE "${TORCH_ROOT}/include")
target_compile_options(torchgraft::torch_headers INTERFACE "-ffile-prefix-map=${TORCH_ROOT}/include/=")

add_library(torchgraft::torch INTERFACE IMPORTED)
# A libtorch from conda-forge needs the newer libstdc++ that lies beside it.
target_link_directories(torchgraft::torch INTERFACE "${TORCH_ROOT}/lib")
target_link_libraries(torchgraft::torch INTERFACE torchgraft::torch_headers "${TORCH_ROOT}/lib/libtorch_cpu.so"
                                                  "${TORCH_ROOT}/lib/libc10.so")
