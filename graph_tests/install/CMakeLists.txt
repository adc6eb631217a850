# A user's project. It takes dodiff from DODIFF_SOURCE if that is set, and else from an installation.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(DODIFF_SOURCE)
  include(FetchContent)
  FetchContent_Declare(dodiff SOURCE_DIR ${DODIFF_SOURCE})
  FetchContent_MakeAvailable(dodiff)
  if(TARGET dodiff_test_support OR TARGET dodiff_command)
    message(FATAL_ERROR "A consumer should build only the library")
  endif()
else()
  find_package(dodiff 0.1 REQUIRED)
endif()

add_executable(program program.cpp)
target_link_libraries(program PRIVATE dodiff::dodiff)
