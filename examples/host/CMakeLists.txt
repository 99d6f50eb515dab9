cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)
find_package(torchgraft REQUIRED)

# Knows only libtorch. It gets torchgraft through dlopen or LD_PRELOAD.
add_library(plain OBJECT serve.cpp)
set_target_properties(plain PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(plain PUBLIC torchgraft::torch ${CMAKE_DL_LIBS})
add_executable(serve)
target_link_libraries(serve PRIVATE plain)

# The same, as a backend that a server loads later, and that brings libtorch with it.
add_library(backend MODULE)
target_link_libraries(backend PRIVATE plain)
add_executable(server server.cpp)
target_link_libraries(server PRIVATE ${CMAKE_DL_LIBS})

add_executable(serve_linked serve.cpp)
target_compile_definitions(serve_linked PRIVATE WITH_TORCHGRAFT)
target_link_libraries(serve_linked PRIVATE torchgraft::torchgraft ${CMAKE_DL_LIBS})
