find_package(CLI11 REQUIRED)

# A program made of one folder, at the top of the build tree. Its time is spent in the library.
function(dodiff_add_tool target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${target} ${ARGN} ${sources})
  dodiff_configure(${target})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${DODIFF_OPTIMIZE_LIGHTLY}>)
  target_link_libraries(${target} PRIVATE dodiff::dodiff dodiff_platform CLI11::CLI11 fmt::fmt-header-only)
endfunction()

add_library(dodiff_timing STATIC bench/timing/timing.cpp)
dodiff_configure(dodiff_timing)
target_include_directories(dodiff_timing PUBLIC bench/timing)
target_link_libraries(dodiff_timing PRIVATE dodiff::dodiff dodiff_platform fmt::fmt-header-only)

dodiff_add_tool(dodiff_command cli)
set_target_properties(dodiff_command PROPERTIES OUTPUT_NAME dodiff)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_VERSION="${PROJECT_VERSION}")
target_link_libraries(dodiff_command PRIVATE dodiff_timing nlohmann_json::nlohmann_json)
dodiff_use_openmp(dodiff_command)
if(TARGET dodiff::mpi)
  target_link_libraries(dodiff_command PRIVATE dodiff::mpi)
  set_source_files_properties(cli/ranks.cpp PROPERTIES COMPILE_DEFINITIONS DODIFF_HAS_MPI)
endif()

# Only the command reads images, so a program that links the library needs neither of these libraries.
file(GLOB image_sources CONFIGURE_DEPENDS cli/images/*.cpp)
find_package(PNG 1.6)
find_package(JPEG)
if(PNG_FOUND AND JPEG_FOUND)
  target_link_libraries(dodiff_command PRIVATE PNG::PNG JPEG::JPEG ZLIB::ZLIB)
  set_source_files_properties(${image_sources} PROPERTIES COMPILE_DEFINITIONS DODIFF_HAS_IMAGES)
else()
  message(WARNING "libpng or libjpeg was not found, so the command will not read images.")
  list(FILTER image_sources EXCLUDE REGEX "/(png|jpeg)[.]cpp$")
endif()
target_sources(dodiff_command PRIVATE ${image_sources})
target_include_directories(dodiff_command PRIVATE cli)
target_include_directories(dodiff_command SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(dodiff_command PRIVATE ${UTF8PROC_LIBRARY})
target_compile_definitions(dodiff_command PRIVATE UTF8PROC_STATIC)
# It has the loops over all pixels.
set_source_files_properties(cli/images/picture.cpp PROPERTIES COMPILE_OPTIONS ${DODIFF_OPTIMIZE_ALWAYS})
dodiff_group_sources(dodiff_command)

dodiff_add_tool(dodiff_bench bench EXCLUDE_FROM_ALL)
target_link_libraries(dodiff_bench PRIVATE dodiff_timing)
# These hold the plain C++ that the library is timed against, so they are optimised as a user's program would be.
file(GLOB dynamic_cases CONFIGURE_DEPENDS bench/dynamic/*.cpp)
target_sources(dodiff_bench PRIVATE ${dynamic_cases})
set_source_files_properties(${dynamic_cases} PROPERTIES COMPILE_OPTIONS ${DODIFF_OPTIMIZE_ALWAYS})

dodiff_add_tool(dodiff_op_bench bench/ops EXCLUDE_FROM_ALL)
target_link_libraries(dodiff_op_bench PRIVATE dodiff_timing)

dodiff_add_tool(dodiff_sparse_bench bench/sparse EXCLUDE_FROM_ALL)
target_link_libraries(dodiff_sparse_bench PRIVATE dodiff_timing)

dodiff_add_tool(dodiff_message_bench bench/message_passing EXCLUDE_FROM_ALL)
target_link_libraries(dodiff_message_bench PRIVATE dodiff_timing)

dodiff_add_tool(dodiff_token_bench bench/tokens EXCLUDE_FROM_ALL)
dodiff_use_openmp(dodiff_token_bench)

dodiff_add_tool(dodiff_adapter_bench bench/adapters EXCLUDE_FROM_ALL)

dodiff_add_tool(dodiff_limits bench/limits EXCLUDE_FROM_ALL)

dodiff_add_tool(dodiff_demo demo_app EXCLUDE_FROM_ALL)

# run_peers builds this program for the machine at hand; the target gives the linter its flags.
add_library(dodiff_peak OBJECT EXCLUDE_FROM_ALL bench/peers/peak.cpp)
dodiff_configure(dodiff_peak)
target_include_directories(dodiff_peak PRIVATE ${PROJECT_SOURCE_DIR}/include)
dodiff_use_openmp(dodiff_peak)
