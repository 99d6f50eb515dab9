# The module torchgraft._C. The package imports torch first, which loads the libraries that it needs.
file(GLOB python_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${python_sources})
target_include_directories(_C PRIVATE .)
# The pybind11 of PyTorch 2.8 shares types, such as Graph, only between modules that name the same compiler ABI.
if(TORCH_PYBIND11_ABI MATCHES "^_")
  target_compile_definitions(_C PRIVATE PYBIND11_BUILD_ABI="${TORCH_PYBIND11_ABI}")
endif()
target_precompile_headers(_C PRIVATE <torch/csrc/utils/pybind.h> <torch/csrc/jit/ir/ir.h>)
target_link_libraries(_C PRIVATE torchgraft_core "${TORCH_ROOT}/lib/libtorch_python.so")
add_dependencies(_C torchgraft)
set_target_properties(_C PROPERTIES INSTALL_RPATH "$ORIGIN")

file(CONFIGURE OUTPUT built_for.txt CONTENT "${TORCH_PACKAGE_VERSION}")
install(TARGETS torchgraft torchgraft_core _C LIBRARY DESTINATION torchgraft COMPONENT python)
install(FILES "${PROJECT_BINARY_DIR}/built_for.txt" DESTINATION torchgraft COMPONENT python)
