# Defines torchgraft::torch from the `torch` package of Python_EXECUTABLE.
# find_package(Torch) is of no use here: on a CUDA wheel it demands a CUDA toolkit.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -W ignore -c
          "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), torch.__version__,
          getattr(torch._C, '_PYBIND11_BUILD_ABI', None), sep=';', end='')"
  OUTPUT_VARIABLE torch_facts
  RESULT_VARIABLE torch_missing)
if(torch_missing)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch. Install it first: pip install torch==2.14.1")
endif()
list(GET torch_facts 0 torch_package)
list(GET torch_facts 1 torch_abi)
list(GET torch_facts 2 TORCH_VERSION)
list(GET torch_facts 3 TORCH_PYBIND11_ABI)

# In conda-forge's package the libraries are links into the environment, which also has the headers.
file(REAL_PATH "${torch_package}/lib/libtorch_cpu.so" torch_library)
cmake_path(GET torch_library PARENT_PATH torch_libraries)
cmake_path(GET torch_libraries PARENT_PATH TORCH_ROOT)

add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=${torch_abi})
add_library(torchgraft::torch INTERFACE IMPORTED)
target_include_directories(torchgraft::torch INTERFACE "${TORCH_ROOT}/include")
# A libtorch from conda-forge needs the newer libstdc++ that lies beside it.
target_link_directories(torchgraft::torch INTERFACE "${TORCH_ROOT}/lib")
target_link_libraries(torchgraft::torch INTERFACE "${TORCH_ROOT}/lib/libtorch_cpu.so" "${TORCH_ROOT}/lib/libc10.so")
