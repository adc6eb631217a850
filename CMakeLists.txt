cmake_minimum_required(VERSION 3.22)
project(dodiff VERSION 0.1.0 DESCRIPTION "A computation-graph engine with derivatives of every order" LANGUAGES CXX)

option(DODIFF_BUILD_TESTS "Build the test suite and the examples" OFF)
option(DODIFF_BUILD_FUZZER "With the tests, offer the fuzzer, which needs Clang" OFF)
option(DODIFF_BUILD_TOOLS "Build the dodiff command, and offer the demo and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(DODIFF_INSTALL "Install the library, its CMake package and the command" ${PROJECT_IS_TOP_LEVEL})
option(DODIFF_MPI "Offer training over MPI, if it is found" ON)
option(DODIFF_UNITY_BUILD "Compile sources in groups, which shortens a full build and lengthens one after an edit" ON)
# A folder of the ci preset that is older than the option would otherwise take its default.
if(PROJECT_BINARY_DIR MATCHES "/build-ci$")
  set(DODIFF_UNITY_BUILD OFF CACHE BOOL "Compile sources in groups" FORCE)
endif()
option(DODIFF_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(tools/cmake/Dependencies.cmake)
include(tools/cmake/Targets.cmake)
include(tools/cmake/Unity.cmake)
add_subdirectory(src)

if(DODIFF_BUILD_TOOLS)
  add_subdirectory(tools)
endif()

if(DODIFF_INSTALL)
  include(tools/cmake/Install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(tools/cmake/Packages.cmake)
  endif()
endif()

if(DODIFF_BUILD_TESTS)
  enable_testing()
  add_subdirectory(graph_tests)
endif()
