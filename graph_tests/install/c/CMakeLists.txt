# A user's project that has no C++ compiler.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

find_package(dodiff 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE dodiff::dodiff)
