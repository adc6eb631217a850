# A user's project. It takes dodiff from the git repository DODIFF_URL if that is set, and else from an installation.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
enable_testing()

set(own_settings "${CMAKE_CXX_FLAGS} ${CMAKE_BUILD_TYPE}")
if(DODIFF_URL)
  include(FetchContent)
  FetchContent_Declare(dodiff GIT_REPOSITORY ${DODIFF_URL} GIT_TAG ${DODIFF_TAG})
  FetchContent_MakeAvailable(dodiff)
  if(TARGET dodiff_test_support OR TARGET dodiff_command)
    message(FATAL_ERROR "A consumer should build only the library")
  endif()
else()
  find_package(dodiff 0.1 REQUIRED)
endif()
if(NOT own_settings STREQUAL "${CMAKE_CXX_FLAGS} ${CMAKE_BUILD_TYPE}")
  message(FATAL_ERROR "dodiff changed the consumer's settings")
endif()

add_executable(program program.cpp)
target_link_libraries(program PRIVATE dodiff::dodiff)
# These are stricter than dodiff's own, so its headers pass only as system headers.
set_property(SOURCE program.cpp PROPERTY COMPILE_OPTIONS -Wall -Wextra -Wconversion -Wfloat-equal -Weffc++ -Werror)

foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS LINK_OPTIONS)
  string(APPEND inherited $<TARGET_PROPERTY:program,${property}>)
endforeach()
file(GENERATE OUTPUT inherited-flags CONTENT "${inherited}")
