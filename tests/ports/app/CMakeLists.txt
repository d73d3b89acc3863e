cmake_minimum_required(VERSION 3.16)
project(app CXX)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(hz_rerank 0.1 REQUIRED)
find_package(OpenCV REQUIRED core imgcodecs imgproc)
find_package(SQLite3 REQUIRED)

foreach(kind hz_rerank static)
  add_executable(app_${kind} app.cpp)
  target_compile_options(app_${kind} PRIVATE -Wall -Wextra -Wshadow -Werror)
  target_link_libraries(app_${kind} hz_rerank::${kind} ${OpenCV_LIBS} SQLite::SQLite3)
endforeach()
