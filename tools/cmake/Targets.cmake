# The settings of every target of ours. All are private, so a consumer inherits none.
function(dodiff_configure target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF UNITY_BUILD OFF)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # The enclosing project's flags reach our sources too, which rely on NaN and infinity and are not its to fix.
    target_compile_options(${target} PRIVATE -fno-fast-math $<$<NOT:$<BOOL:${DODIFF_WARNINGS_AS_ERRORS}>>:-w>)
  endif()
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow
    $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations> # it finds one inside libstdc++ 12's stable_sort
    $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed> # a sanitizer keeps `omp simd` loops from being vectorised
    $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi> # on Arm, it notes each type that GCC 6 or 9 would pass differently
    -ffp-contract=off # FMA is explicit, so that results do not depend on what the compiler fuses
    $<$<BOOL:${DODIFF_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Without OpenMP's threads, loops marked `omp simd` are still vectorised.
function(dodiff_use_openmp target)
  if(OpenMP_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  else()
    target_compile_options(${target} PRIVATE -fopenmp-simd)
  endif()
endfunction()

# Highway builds AVX-512, AVX2, NEON and one fallback, whatever other targets its version has. The fallback is the
# scalar one with every compiler: the emulated vectors that newer compilers would get lose the sign of zero in rounding,
# and saturate where float32 overflows.
#
# Every 64-bit Arm has NEON, so Arm has no choice at run time, which would ask for AES too. Highway's versions name that
# NEON target differently, so it is taken from the compiler's baseline. The NEON of 32-bit Arm is never used: it has no
# float64, and flushes subnormals.
set(DODIFF_HIGHWAY_DEFINITIONS HWY_BROKEN_EMU128=1 TOOLCHAIN_MISS_SYS_AUXV_H
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|(HWY_ARCH_ARM_A64*HWY_BASELINE_NEON&-HWY_NEON)|HWY_EMU128|HWY_SCALAR))")
