file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/platform/posix/[^/]*$")
else()
  list(FILTER sources EXCLUDE REGEX "/platform/windows/[^/]*$")
endif()
add_library(dodiff ${sources})
add_library(dodiff::dodiff ALIAS dodiff)
dodiff_configure(dodiff)
if(WIN32 AND PROJECT_IS_TOP_LEVEL)
  # A program finds a DLL in its own folder.
  set_target_properties(dodiff PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
# Except on Windows, the static and the shared library compile to the same objects.
set_target_properties(dodiff PROPERTIES POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(BUILD_SHARED_LIBS)
  dodiff_limit_exports(dodiff)
  if(WIN32)
    target_compile_definitions(dodiff PUBLIC DODIFF_SHARED)
  endif()
endif()
target_compile_features(dodiff PUBLIC cxx_std_20)
target_compile_definitions(dodiff PRIVATE DODIFF_BUILDING_LIBRARY ${DODIFF_HIGHWAY_DEFINITIONS})
target_compile_options(dodiff PRIVATE ${DODIFF_LIBRARY_FLAGS})
target_include_directories(dodiff PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
if(NOT PROJECT_IS_TOP_LEVEL)
  # As when it is installed, the consumer's warnings do not apply to our headers.
  set_target_properties(dodiff PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endif()
target_include_directories(dodiff SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR})
dodiff_use_openmp(dodiff)
target_link_libraries(dodiff PRIVATE
  hwy::hwy ZLIB::ZLIB ${DODIFF_ATOMIC_LIBRARY}
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:fmt::fmt-header-only> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Code is optimised for size, unless it runs for each element, call, node or new shape. Kernels and the executor are
# optimised even in a consumer's debug build.
set(for_speed
  "base/(dim|dtype|rounding|shape|size_symbols|sizes|tensor|tensor_random)"
  "graph/(attribute|builder|cell|facts_pool|graph_data|inference|name_index|node_inputs|op_context|replay|traversal|variable)"
  "codegen/(allocate|builder|liveness|program|prune)"
  "interpreter/(binding|eval|feeds|finite_check|interpreter|memo)"
  "transforms/(accumulators|differentiator|sparsity/.*)"
  "compiler/(plan_cache|plan_family|recycler|segments|sized_bodies)"
  "compiler/(binding|schedule)/.*" "compiler/parallel/shard_op" "compiler/unroll/(lane|scalar)_program"
  "compiler/passes/(lower|merge|regions|rewriter|simplify|specialize)"
  "function/(cell_access|function|snapshot)"
  "solvers/minimize/(quasi_newton|search)")
foreach(source IN LISTS sources)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
  set(level ${DODIFF_OPTIMIZE_SIZE})
  foreach(pattern IN LISTS for_speed)
    if(name MATCHES "^${pattern}\\.cpp")
      set(level ${DODIFF_OPTIMIZE_SPEED})
    endif()
  endforeach()
  if(name MATCHES "^kernels/|^codegen/(interpreter|routine)|^runtime/" AND NOT name MATCHES "^runtime/(plan|stopwatch)")
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${DODIFF_OPTIMIZE_ALWAYS})
  else()
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:${level}>)
  endif()
endforeach()

target_link_libraries(dodiff PRIVATE ${UTF8PROC_LIBRARY})
file(GLOB c_api CONFIGURE_DEPENDS c_api/*.cpp)
# Plain declarations suit both a static library and a DLL.
set_property(SOURCE formats/file/text.cpp ${c_api} APPEND PROPERTY COMPILE_DEFINITIONS UTF8PROC_STATIC)
set_property(SOURCE ${c_api} APPEND PROPERTY COMPILE_DEFINITIONS DODIFF_VERSION="${PROJECT_VERSION}")

if(DODIFF_HAS_XBYAK)
  set(x86_sources codegen/x86.cpp codegen/x86_arithmetic.cpp codegen/x86_emitter.cpp)
  set_property(SOURCE ${x86_sources} APPEND PROPERTY COMPILE_DEFINITIONS DODIFF_HAS_XBYAK)
  set_property(SOURCE ${x86_sources} APPEND PROPERTY COMPILE_OPTIONS ${DODIFF_SYSTEM_INCLUDE}${XBYAK_INCLUDE_DIR}/xbyak)
endif()

# Kernels stay alone: Highway includes a file once for each instruction set, and a neighbour would change what is
# inlined. A static library gives a program whole objects, so what most programs never call is kept apart from the rest.
dodiff_group_sources(dodiff
  ALONE "^(kernels|platform|runtime)/" "^formats/load" "^base/tensor_random" "^function/(inspection|profile)" "^graph/listing"
    "^interpreter/run_op" "^ops/(index/subscripts|linalg/linalg_status|random/keys)" "^train/optimizers/"
    "^transforms/(copier|copy|edit|gradient_check|jacobian|jvp|narrow_weights|pattern|transplant|vmap)\\."
  PARTS "^formats/(csv/|file/gzip|file/zip_|report/|tensors/(idx|np))" "^formats/onnx/(element_types|export/)"
    "^formats/tensorflow/")

# The command and the benchmarks call the platform layer, which a shared library hides, so they link their own copy.
set(platform_sources ${sources})
list(FILTER platform_sources INCLUDE REGEX "/platform/((posix|windows)/)?[^/]*$")
if(NOT WIN32)
  set_property(SOURCE ${platform_sources} APPEND PROPERTY COMPILE_DEFINITIONS _FILE_OFFSET_BITS=64)
endif()
add_library(dodiff_platform STATIC EXCLUDE_FROM_ALL ${platform_sources})
dodiff_configure(dodiff_platform)
target_include_directories(dodiff_platform PUBLIC .)

# A checkpoint records a hash of the sources, to tell whether another release wrote it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.hpp ${PROJECT_SOURCE_DIR}/include/*.h*)
set(digest ${CMAKE_CURRENT_BINARY_DIR}/source_digest.cpp)
add_custom_command(OUTPUT ${digest} DEPENDS ${sources} ${headers} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${digest}
    "-DTOOLCHAIN=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}"
    -P ${PROJECT_SOURCE_DIR}/tools/cmake/SourceDigest.cmake)
target_sources(dodiff PRIVATE ${digest})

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
