cmake_minimum_required(VERSION 3.22)
project(subproject C)

include(FetchContent)
FetchContent_Declare(hz_rerank SOURCE_DIR "${SOURCE}")
FetchContent_MakeAvailable(hz_rerank)

foreach(kind hz_rerank static)
  add_executable(minimal_${kind} "${SOURCE}/c_examples/minimal.c")
  target_link_libraries(minimal_${kind} hz_rerank::${kind})
endforeach()
