# The examples and the tests in C, for Windows.
cmake_minimum_required(VERSION 3.22)
project(windows_tests C CXX)
add_compile_options(-Wall -Wextra -Werror)
# MinGW's own libraries go into the programs, and their stack is the 1 MB that MSVC gives.
add_link_options(-static -Wl,--stack,1048576)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_package(hz_rerank REQUIRED)
add_subdirectory(../../../c_examples examples)
foreach(source ../../c/soak.c ../../c/header_in_cpp11.cpp enrol.c paths.cpp)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} hz_rerank::hz_rerank)
endforeach()
target_link_libraries(soak pthread)
add_executable(minimal_static ../../../c_examples/minimal.c)
target_link_libraries(minimal_static hz_rerank::static)

add_library(bcryptprimitives SHARED bcryptprimitives.c)
set_target_properties(bcryptprimitives PROPERTIES PREFIX "")
