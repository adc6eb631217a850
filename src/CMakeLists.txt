file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(dodiff ${sources})
add_library(dodiff::dodiff ALIAS dodiff)
dodiff_configure(dodiff)
# With no symbol defined for a shared build, both kinds compile to the same objects.
set_target_properties(dodiff PROPERTIES POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(dodiff PUBLIC cxx_std_20)
target_compile_definitions(dodiff PRIVATE DODIFF_BUILDING_LIBRARY ${DODIFF_HIGHWAY_DEFINITIONS})
target_compile_options(dodiff PRIVATE -fno-math-errno -fno-semantic-interposition -ffunction-sections -fdata-sections)
target_include_directories(dodiff PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
if(NOT PROJECT_IS_TOP_LEVEL)
  # As when it is installed, the consumer's warnings do not apply to our headers.
  set_target_properties(dodiff PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endif()
target_include_directories(dodiff SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
dodiff_use_openmp(dodiff)
target_link_libraries(dodiff PRIVATE
  hwy::hwy ZLIB::ZLIB
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:fmt::fmt-header-only> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Kernels are optimised even in a consumer's debug build. Code that runs once for a graph is optimised for size, but for
# what runs for each of its nodes, for each new shape or for each token of a graph file.
set(for_size ops formats solvers train transforms compiler/loops compiler/passes)
set(for_speed formats/file/json formats/graph/graph_reader formats/graph/graph_writer
  transforms/accumulators transforms/differentiator transforms/sparsity/.*
  compiler/passes/lower compiler/passes/merge compiler/passes/regions compiler/passes/rewriter compiler/passes/simplify
  compiler/passes/specialize)
list(JOIN for_size "|" for_size)
list(JOIN for_speed "|" for_speed)
foreach(source IN LISTS sources)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
  if(name MATCHES "^(kernels|runtime|codegen)/")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -O2)
  elseif(name MATCHES "^(${for_size})/" AND NOT name MATCHES "^(${for_speed})\\.cpp")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
  else()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
  endif()
endforeach()

target_link_libraries(dodiff PRIVATE ${UTF8PROC_LINK_LIBRARIES})
set_property(SOURCE formats/file/text.cpp APPEND PROPERTY INCLUDE_DIRECTORIES ${UTF8PROC_INCLUDE_DIRS})

if(DODIFF_HAS_XBYAK)
  set_property(SOURCE codegen/x86.cpp codegen/x86_emitter.cpp APPEND PROPERTY COMPILE_DEFINITIONS DODIFF_HAS_XBYAK)
  set_property(SOURCE codegen/x86.cpp codegen/x86_emitter.cpp APPEND PROPERTY COMPILE_OPTIONS -isystem${XBYAK_INCLUDE_DIR}/xbyak)
endif()

# L-BFGS loops over every parameter, many times an iteration.
set_property(SOURCE solvers/minimize/quasi_newton.cpp solvers/minimize/search.cpp
  APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)

# Kernels stay alone: Highway includes a file once for each instruction set, and a neighbour would change what is
# inlined. A static library gives a program whole objects, so what most programs never call is kept apart from the rest.
dodiff_group_sources(dodiff
  ALONE "^(kernels|runtime)/" "^formats/load"
  PARTS "^formats/(csv/|file/gzip|file/zip_|report/|tensors/(idx|np))" "^formats/onnx/(element_types|export/)"
    "^formats/tensorflow/")

# dodiff::mpi is only the header mpi.hpp, so the library itself never links MPI.
if(DODIFF_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()
if(DODIFF_MPI AND MPI_CXX_FOUND)
  add_library(dodiff_mpi INTERFACE)
  add_library(dodiff::mpi ALIAS dodiff_mpi)
  set_target_properties(dodiff_mpi PROPERTIES EXPORT_NAME mpi)
  target_link_libraries(dodiff_mpi INTERFACE dodiff MPI::MPI_CXX)
endif()
