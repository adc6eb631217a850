# The settings of every target of ours. All are private, so a consumer inherits none.
function(dodiff_configure target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF UNITY_BUILD OFF)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # Our warnings are not the enclosing project's to fix.
    target_compile_options(${target} PRIVATE
      ${DODIFF_GUEST_FLAGS} $<$<NOT:$<BOOL:${DODIFF_WARNINGS_AS_ERRORS}>>:${DODIFF_NO_WARNINGS}>)
  endif()
  target_compile_options(${target} PRIVATE
    ${DODIFF_COMMON_FLAGS} $<$<BOOL:${DODIFF_WARNINGS_AS_ERRORS}>:${DODIFF_FATAL_WARNINGS}>)
endfunction()

# Without OpenMP's threads, loops marked `omp simd` are still vectorised.
function(dodiff_use_openmp target)
  if(OpenMP_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
    target_compile_options(${target} PRIVATE ${DODIFF_OPENMP_FLAGS})
  else()
    target_compile_options(${target} PRIVATE ${DODIFF_SIMD_FLAGS})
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
