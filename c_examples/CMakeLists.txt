# The examples on any platform, against an installed hz-rerank:
#   cmake -S c_examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(hz_examples C CXX)
find_package(hz_rerank REQUIRED)

foreach(source minimal.c camera_loop.c npu_loop.c retrieval_demo.cpp)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} hz_rerank::hz_rerank)
endforeach()
target_compile_features(retrieval_demo PRIVATE cxx_std_17)
if(MINGW)
  target_link_options(retrieval_demo PRIVATE -municode)
endif()
if(WIN32)
  # Windows looks for a DLL beside the program.
  add_custom_command(TARGET minimal POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:hz_rerank::hz_rerank> $<TARGET_FILE_DIR:minimal> VERBATIM)
endif()
