find_package(Catch2 REQUIRED)

# Tests call private functions, which only dodiff_static offers. dodiff_shared is what another language loads. One of
# the two is the library itself, and the other is linked from its objects.
function(dodiff_link_again target kind)
  add_library(${target} ${kind} $<TARGET_OBJECTS:dodiff>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  get_target_property(dependencies dodiff LINK_LIBRARIES)
  target_link_libraries(${target} PRIVATE ${dependencies})
endfunction()
if(BUILD_SHARED_LIBS)
  add_library(dodiff_shared ALIAS dodiff)
  dodiff_link_again(dodiff_static STATIC)
else()
  add_library(dodiff_static ALIAS dodiff)
  if(NOT WIN32) # a DLL needs objects of its own
    dodiff_link_again(dodiff_shared SHARED)
    dodiff_limit_exports(dodiff_shared)
  endif()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(dodiff_test_support OBJECT ${support_sources})
dodiff_configure(dodiff_test_support)
target_include_directories(dodiff_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests spend their time in the library, so they are built for a short compile.
target_compile_options(dodiff_test_support PUBLIC ${DODIFF_OPTIMIZE_NONE})
target_link_libraries(dodiff_test_support PUBLIC dodiff_static Catch2::Catch2)

# Under the sanitizers the compiler's tests take the longest, so they run in two parts.
set(compiler_filter "~*random*")
add_test(NAME compiler_random COMMAND compiler_tests "*random*")

# One program for each folder.
foreach(folder base kernels codegen runtime graph ops interpreter transforms compiler function solvers formats train cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/formats/(onnx|tensorflow)/[^/]*$")
  if(sources AND (DODIFF_BUILD_TOOLS OR NOT folder STREQUAL "cli"))
    add_executable(${folder}_tests ${sources})
    dodiff_configure(${folder}_tests)
    target_link_libraries(${folder}_tests PRIVATE dodiff_test_support)
    add_test(NAME ${folder} COMMAND ${folder}_tests ${${folder}_filter})
  endif()
endforeach()

dodiff_use_openmp(runtime_tests)
target_sources(compiler_tests PRIVATE function/allocations.cpp transforms/random_graph.cpp)
# Two of these tests need data from outside the repository, and say so if it is missing.
file(GLOB sources CONFIGURE_DEPENDS formats/onnx/*.cpp)
add_executable(onnx_tests ${sources})
dodiff_configure(onnx_tests)
target_include_directories(onnx_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(onnx_tests PRIVATE dodiff_test_support)
add_test(NAME onnx COMMAND onnx_tests "~[backend]~[corpus]")
foreach(tag backend corpus)
  add_test(NAME onnx_${tag} COMMAND onnx_tests "[${tag}]")
  set_tests_properties(onnx_${tag} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS formats/tensorflow/*.cpp)
add_executable(tensorflow_tests ${sources} formats/onnx/model_writer.cpp)
dodiff_configure(tensorflow_tests)
target_include_directories(tensorflow_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tensorflow_tests PRIVATE dodiff_test_support)
add_test(NAME tensorflow COMMAND tensorflow_tests "~[corpus]")
add_test(NAME tensorflow_corpus COMMAND tensorflow_tests "[corpus]")
set_tests_properties(tensorflow_corpus PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")

target_link_libraries(formats_tests PRIVATE Eigen3::Eigen)
target_link_libraries(ops_tests PRIVATE nlohmann_json::nlohmann_json)

# A test that only reports why some others are missing. tools/test lists these reasons at its end.
function(dodiff_skip name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

if(DODIFF_HEAVY_TESTS)
  add_test(NAME heavy COMMAND function_tests "[heavy]")
else()
  dodiff_skip(heavy "the tests that need minutes and several gigabytes run only with DODIFF_HEAVY_TESTS")
endif()
if(NOT OpenMP_FOUND)
  dodiff_skip(openmp "OpenMP was not found, so every test runs on one thread")
endif()
if(NOT DODIFF_BUILD_TOOLS)
  dodiff_skip(cli "the command is not built")
elseif(NOT TARGET dodiff::mpi OR NOT MPIEXEC_EXECUTABLE)
  dodiff_skip(mpi "MPI was not found")
endif()
add_test(NAME report_skips COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/report_skips_test.sh)

add_subdirectory(c_api)
add_subdirectory(fuzz)

add_test(NAME check_layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_layers_test.sh)
add_test(NAME check_portable COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_portable_test.sh)

# Clang reads the public headers, with the standard library that this build uses.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(DODIFF_CLANG ${CMAKE_CXX_COMPILER})
  separate_arguments(clang_flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
else()
  find_program(DODIFF_CLANG NAMES clang++-19 clang++-22 clang++)
endif()
if(DODIFF_CLANG AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME check_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_exports_test.sh ${DODIFF_CLANG})
  add_test(NAME exports COMMAND ${PROJECT_SOURCE_DIR}/tools/dev/check_exports.py
    $<TARGET_FILE:dodiff_shared> ${PROJECT_SOURCE_DIR}/include ${DODIFF_CLANG} ${clang_flags})
else()
  dodiff_skip(exports "the exported symbols are checked only in a native ELF build, and with Clang installed")
endif()

add_test(NAME snippets COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_snippets_test.sh)
add_test(NAME links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_links_test.sh)

# Each program in docs/examples is run.
# These take their arguments from the corpus.
set(fine-tuning_arguments onnx/mnist_cntk/model.onnx digits/images-idx3-ubyte digits/labels-idx1-ubyte
  ${CMAKE_CURRENT_BINARY_DIR}/fine-tuned.onnx)
set(controller_arguments onnx/go1_policy_tf2onnx/model.onnx)
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp)
pkg_check_modules(IPOPT QUIET IMPORTED_TARGET ipopt)
if(NOT IPOPT_FOUND OR CMAKE_CROSSCOMPILING)
  list(FILTER examples EXCLUDE REGEX "/cart-pole-ipopt.cpp$")
  dodiff_skip(example_cart-pole-ipopt "Ipopt was not found (coinor-libipopt-dev on Debian)")
endif()
set(cart-pole-ipopt_libraries PkgConfig::IPOPT)
foreach(source IN LISTS examples)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  dodiff_configure(example_${name})
  target_compile_options(example_${name} PRIVATE ${DODIFF_OPTIMIZE_NONE})
  target_link_libraries(example_${name} PRIVATE dodiff::dodiff Eigen3::Eigen ${${name}_libraries})
  if(WIN32) # beside the DLL
    set_target_properties(example_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  endif()
  if(${name}_arguments)
    add_test(NAME example_${name}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/in_corpus.sh $<TARGET_FILE:example_${name}> ${${name}_arguments})
    set_tests_properties(example_${name} PROPERTIES SKIP_RETURN_CODE 77)
  else()
    add_test(NAME example_${name} COMMAND example_${name})
  endif()
endforeach()

if(DODIFF_BUILD_TOOLS)
  set_source_files_properties(cli/program.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_PROGRAMS="${PROJECT_BINARY_DIR}")
  target_sources(cli_tests PRIVATE formats/onnx/model_writer.cpp)
  target_include_directories(cli_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  if(TARGET dodiff::mpi AND MPIEXEC_EXECUTABLE)
    set_source_files_properties(cli/ranks_test.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_MPIEXEC="${MPIEXEC_EXECUTABLE}")
  endif()
  add_dependencies(cli_tests dodiff_command dodiff_bench dodiff_demo)
  add_test(NAME op_reference COMMAND ${PROJECT_SOURCE_DIR}/tools/dev/op_reference.py --check $<TARGET_FILE:dodiff_command>)
endif()

if(DODIFF_BUILD_TOOLS AND DODIFF_INSTALL)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/install_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(install PROPERTIES
    ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()
# That test builds the program; this target gives the linter its flags.
add_library(consumer_program OBJECT EXCLUDE_FROM_ALL install/program.cpp)
target_link_libraries(consumer_program PRIVATE dodiff::dodiff)
