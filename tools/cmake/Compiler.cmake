# Every flag of a compiler or a linker. The other files name what they want by these variables:
#
#   DODIFF_COMMON_FLAGS      for every target
#   DODIFF_LIBRARY_FLAGS     for the library, besides those
#   DODIFF_GUEST_FLAGS       inside another project, whose flags reach our sources, which rely on NaN and infinity
#   DODIFF_GROUP_FLAGS       for a file that includes several sources
#   DODIFF_OPENMP_FLAGS      make `omp simd` work, beside what CMake gives for OpenMP
#   DODIFF_SIMD_FLAGS        make `omp simd` work without OpenMP
#   DODIFF_OPTIMIZE_*        NONE, LIGHTLY, SIZE, SPEED, and ALWAYS, which is SPEED even in a debug build
#   DODIFF_NO_WARNINGS, DODIFF_FATAL_WARNINGS
#   DODIFF_SYSTEM_INCLUDE    precedes a folder of headers whose warnings are not ours
#   DODIFF_FUZZER_LINK_FLAGS
#   DODIFF_OWN_OPERATOR_NEW_FLAGS  for a program that replaces operator new
#
# A product and a sum are never fused unless the code says so, so that results do not depend on the compiler.

if(MSVC) # also clang-cl
  set(DODIFF_COMMON_FLAGS /utf-8 /permissive- /Zc:__cplusplus /bigobj /EHsc /W3 -D_CRT_SECURE_NO_WARNINGS)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(APPEND DODIFF_COMMON_FLAGS /clang:-ffp-contract=off -Wno-pass-failed)
    set(DODIFF_LIBRARY_FLAGS /Gy /Gw /clang:-fno-math-errno)
    set(DODIFF_GUEST_FLAGS /clang:-fno-fast-math)
    set(DODIFF_SIMD_FLAGS /clang:-fopenmp-simd)
  else()
    # The two warnings are about implicit conversions between numbers, which the other compilers are not asked about.
    list(APPEND DODIFF_COMMON_FLAGS /Zc:preprocessor /fp:precise /wd4244 /wd4267)
    set(DODIFF_LIBRARY_FLAGS /Gy /Gw)
    # Only LLVM's runtime has the functions of OpenMP 3.
    set(DODIFF_OPENMP_FLAGS /openmp:llvm /openmp:experimental)
    set(DODIFF_SIMD_FLAGS /wd4068)
  endif()
  set(DODIFF_OPTIMIZE_NONE /Od)
  set(DODIFF_OPTIMIZE_LIGHTLY /O1)
  set(DODIFF_OPTIMIZE_SIZE /O1)
  set(DODIFF_OPTIMIZE_SPEED /O2)
  set(DODIFF_OPTIMIZE_ALWAYS $<$<NOT:$<CONFIG:Debug>>:/O2>) # a debug build has /RTC1, which forbids optimisation
  set(DODIFF_NO_WARNINGS /w)
  set(DODIFF_FATAL_WARNINGS /WX)
  set(DODIFF_SYSTEM_INCLUDE /external:I)
  set(DODIFF_FUZZER_LINK_FLAGS /fsanitize=fuzzer)
else()
  set(DODIFF_COMMON_FLAGS -Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off)
  set(DODIFF_LIBRARY_FLAGS -fno-math-errno)
  if(NOT WIN32 AND NOT APPLE)
    list(APPEND DODIFF_LIBRARY_FLAGS -fno-semantic-interposition -ffunction-sections -fdata-sections)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND DODIFF_COMMON_FLAGS
      -Wno-deprecated-declarations # it finds one inside libstdc++ 12's stable_sort
      -Wno-pass-failed) # a sanitizer keeps `omp simd` loops from being vectorised
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND DODIFF_COMMON_FLAGS -Wno-psabi) # on Arm, it notes each type that GCC 6 or 9 would pass differently
    # Only loops gain from padding, and a function in two parts needs two unwind tables.
    list(APPEND DODIFF_LIBRARY_FLAGS -falign-functions=1 -falign-jumps=1 -fno-reorder-blocks-and-partition)
    # GCC takes an included source for a header, in which a member of a file-local type would be a mistake.
    set(DODIFF_GROUP_FLAGS -Wno-subobject-linkage)
    if(WIN32)
      # On Windows, GCC spills AVX vectors with aligned moves to a stack that it has not aligned.
      list(APPEND DODIFF_COMMON_FLAGS -Wa,-mbig-obj -Wa,-muse-unaligned-vector-move)
      # A DLL keeps its own operator new, and the standard library's would allocate strings that the program frees.
      set(DODIFF_OWN_OPERATOR_NEW_FLAGS -static-libstdc++)
    endif()
  endif()
  set(DODIFF_GUEST_FLAGS -fno-fast-math)
  set(DODIFF_SIMD_FLAGS -fopenmp-simd)
  set(DODIFF_OPTIMIZE_NONE -O0)
  set(DODIFF_OPTIMIZE_LIGHTLY -O1)
  set(DODIFF_OPTIMIZE_SIZE -Os)
  set(DODIFF_OPTIMIZE_SPEED -O2)
  set(DODIFF_OPTIMIZE_ALWAYS -O2)
  set(DODIFF_NO_WARNINGS -w)
  set(DODIFF_FATAL_WARNINGS -Werror)
  set(DODIFF_SYSTEM_INCLUDE -isystem)
  set(DODIFF_FUZZER_LINK_FLAGS -fsanitize=fuzzer)
endif()

if(WIN32)
  list(APPEND DODIFF_COMMON_FLAGS -DNOMINMAX)
endif()

# Makes a shared library export only what DODIFF_API marks. Hidden visibility leaves the instantiations of the standard
# library's templates exported, so the linker also gets the patterns of our own names. A DLL needs neither.
function(dodiff_limit_exports target)
  # C functions; C++ functions, also const or qualified by a reference; type information and virtual tables
  set(patterns dodiff_* _ZN6dodiff* _ZN[KRO]6dodiff* _ZNK[RO]6dodiff* _ZT[ISV]N6dodiff*)
  set(list_file ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  if(WIN32)
    return()
  elseif(APPLE)
    list(JOIN patterns "\n_" text)
    file(CONFIGURE OUTPUT ${list_file} CONTENT "_${text}\n")
    target_link_options(${target} PRIVATE "LINKER:-exported_symbols_list,${list_file}")
  else()
    file(CONFIGURE OUTPUT ${list_file} CONTENT "{ global: ${patterns}; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${list_file}")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${list_file})
endfunction()
