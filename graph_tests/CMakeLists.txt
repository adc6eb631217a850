find_package(Catch2 REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(dodiff_test_support OBJECT ${support_sources})
dodiff_configure(dodiff_test_support)
target_include_directories(dodiff_test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests spend their time in the library, so they are built for a short compile.
target_compile_options(dodiff_test_support PUBLIC -O0)
target_link_libraries(dodiff_test_support PUBLIC dodiff::dodiff Catch2::Catch2)

# One program for each folder.
foreach(folder base kernels runtime graph ops interpreter transforms compiler formats train cli)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_tests ${sources})
    dodiff_configure(${folder}_tests)
    target_link_libraries(${folder}_tests PRIVATE dodiff_test_support)
    add_test(NAME ${folder} COMMAND ${folder}_tests)
  endif()
endforeach()

find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(formats_tests PRIVATE Eigen3::Eigen)

add_test(NAME check_layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_layers_test.sh)
