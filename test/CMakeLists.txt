find_package(GTest REQUIRED)

if(TORCHGRAFT_WITH_LLVM)
  file(GLOB backend_tests CONFIGURE_DEPENDS backend/*.cpp)
  add_executable(backend_test ${backend_tests})
  target_link_libraries(backend_test PRIVATE torchgraft_backend GTest::gtest_main)
  add_test(NAME backend COMMAND backend_test)

  add_executable(custom_operator ../examples/custom_operator.cpp)
  target_link_libraries(custom_operator PRIVATE torchgraft_core)
  add_test(NAME custom_operator_example COMMAND custom_operator)
endif()

# Linked with the objects, not the library, to reach what that hides.
file(GLOB graph_tests CONFIGURE_DEPENDS graph/*.cpp)
add_executable(graph_test ${graph_tests})
target_link_libraries(graph_test PRIVATE torchgraft_objects GTest::gtest_main)
target_compile_definitions(graph_test PRIVATE TORCHGRAFT_DOCS="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(graph_test PRIVATE -O0)
target_precompile_headers(graph_test PRIVATE <torch/csrc/jit/ir/ir.h> <gtest/gtest.h>)
# The sweep over every float32 takes hours without it.
set_source_files_properties(graph/math_test.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_test(NAME graph COMMAND graph_test)

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  foreach(fuzzer parser_fuzzer cache_fuzzer)
    add_executable(${fuzzer} fuzz/${fuzzer}.cpp)
    target_link_libraries(${fuzzer} PRIVATE torchgraft_objects -fsanitize=fuzzer)
  endforeach()
endif()

add_library(guarded_allocator MODULE guarded_allocator.cpp)
target_link_libraries(guarded_allocator PRIVATE torchgraft::torch)
