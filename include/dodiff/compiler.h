#pragma once

/// @file
/// Everything that depends on the compiler. No other file uses a compiler's own builtins, attributes or pragmas.
/// This header is valid C99 and C++.

/// @def DODIFF_API
/// Marks a function that a shared library exports. On Windows, a program that links the DLL defines `DODIFF_SHARED`,
/// which the CMake package and pkg-config do for it.

/// @def DODIFF_EXCEPTION
/// Marks a class that is thrown, so that a program can catch it from a shared library.
#if !defined(_WIN32) && !defined(__CYGWIN__)
#define DODIFF_API __attribute__((visibility("default")))
#define DODIFF_EXCEPTION DODIFF_API
#else
#ifndef DODIFF_SHARED
#define DODIFF_API
#elif defined(DODIFF_BUILDING_LIBRARY)
#define DODIFF_API __declspec(dllexport)
#else
#define DODIFF_API __declspec(dllimport)
#endif
#define DODIFF_EXCEPTION  // Windows compares types by name.
#endif

/// @cond
// The rest is for dodiff's own code, and is not part of the API.

// As default arguments, these give the place of the call. MSVC has them too.
#define DODIFF_CALLER_FILE __builtin_FILE()
#define DODIFF_CALLER_LINE __builtin_LINE()
#define DODIFF_RESTRICT __restrict

#if defined(__GNUC__) || defined(__clang__)

#define DODIFF_PRAGMA(text) _Pragma(#text)
#define DODIFF_UNROLL(count) DODIFF_PRAGMA(GCC unroll count)
#define DODIFF_ALWAYS_INLINE __attribute__((always_inline)) inline
#define DODIFF_INLINE_LAMBDA __attribute__((always_inline))
#define DODIFF_NOINLINE __attribute__((noinline))
#define DODIFF_UNREACHABLE() __builtin_unreachable()
#define DODIFF_PREFETCH(address) __builtin_prefetch(address)
#define DODIFF_PREFETCH_TO_L2(address) __builtin_prefetch(address, 0, 2)
// These take int64_t. They store the result, and return whether it overflowed.
#define DODIFF_ADD_OVERFLOWS(a, b, result) __builtin_add_overflow(a, b, result)
#define DODIFF_MULTIPLY_OVERFLOWS(a, b, result) __builtin_mul_overflow(a, b, result)
// MSVC has no such types, so the library uses them only under DODIFF_X86_EXTENSIONS.
#define DODIFF_VECTOR(bytes) __attribute__((vector_size(bytes)))

#else

#include <intrin.h>
#include <stdint.h>

#define DODIFF_UNROLL(count)
#define DODIFF_ALWAYS_INLINE __forceinline
#define DODIFF_INLINE_LAMBDA
#define DODIFF_NOINLINE __declspec(noinline)
#define DODIFF_UNREACHABLE() __assume(0)
#if defined(_M_X64) || defined(_M_IX86)
#define DODIFF_PREFETCH(address) _mm_prefetch((const char*)(address), _MM_HINT_T0)
#define DODIFF_PREFETCH_TO_L2(address) _mm_prefetch((const char*)(address), _MM_HINT_T1)
#else
#define DODIFF_PREFETCH(address) __prefetch(address)
#define DODIFF_PREFETCH_TO_L2(address) __prefetch(address)
#endif
#define DODIFF_ADD_OVERFLOWS(a, b, result) dodiff_add_overflows(a, b, result)
#define DODIFF_MULTIPLY_OVERFLOWS(a, b, result) dodiff_multiply_overflows(a, b, result)

static inline int dodiff_add_overflows(int64_t a, int64_t b, int64_t* result) {
  *result = (int64_t)((uint64_t)a + (uint64_t)b);
  return ((a ^ *result) & (b ^ *result)) < 0;
}

static inline int dodiff_multiply_overflows(int64_t a, int64_t b, int64_t* result) {
  *result = (int64_t)((uint64_t)a * (uint64_t)b);
  return a == -1 ? b == INT64_MIN : a != 0 && *result / a != b;
}

#endif

#if defined(__GNUC__) && !defined(__clang__)
// The functions between these are optimised for size.
#define DODIFF_BEGIN_SMALL_CODE _Pragma("GCC push_options") _Pragma("GCC optimize(\"Os\")")
#define DODIFF_END_SMALL_CODE _Pragma("GCC pop_options")
// GCC 12 warns about the undefined vectors inside its own intrinsics. Their header is included between these.
#define DODIFF_BEGIN_INTRINSICS                                                        \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define DODIFF_END_INTRINSICS _Pragma("GCC diagnostic pop")
#else
#define DODIFF_BEGIN_SMALL_CODE
#define DODIFF_END_SMALL_CODE
#define DODIFF_BEGIN_INTRINSICS
#define DODIFF_END_INTRINSICS
#endif

// Instructions of x86-64 for which Highway has no target. They need inline assembly and GCC's test of the processor.
// Without those, the processor appears to lack them, so they are never reached.
#if defined(__x86_64__) && !defined(_MSC_VER)
#define DODIFF_X86_EXTENSIONS
#define DODIFF_CPU_SUPPORTS(feature) __builtin_cpu_supports(feature)
#define DODIFF_CPU_IS(vendor) __builtin_cpu_is(vendor)
#define DODIFF_TARGET(features) __attribute__((target(features)))
#define DODIFF_X86_COMPUTE(instruction, result, a, b) __asm__(instruction " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b))
#define DODIFF_X86_ACCUMULATE(instruction, sum, a, b) __asm__(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define DODIFF_CPU_SUPPORTS(feature) false
#define DODIFF_CPU_IS(vendor) false
#define DODIFF_X86_COMPUTE(instruction, result, a, b) ((void)(a), (void)(b), (result) = {})
#define DODIFF_X86_ACCUMULATE(instruction, sum, a, b) ((void)(a), (void)(b))
#endif

// The hint for a spinning wait, and the register that controls floating-point arithmetic, as an unsigned variable of 32
// bits on DODIFF_SSE and DODIFF_ARM32, and of 64 on DODIFF_ARM64. For DODIFF_SSE, include <emmintrin.h>.
#if defined(__SSE2__) || defined(_M_X64)
#define DODIFF_SSE
#define DODIFF_PAUSE() _mm_pause()
#define DODIFF_READ_FLOAT_MODE(mode) ((mode) = _mm_getcsr())
#define DODIFF_WRITE_FLOAT_MODE(mode) _mm_setcsr(mode)
#elif defined(__aarch64__)
#define DODIFF_ARM64
#define DODIFF_PAUSE() __asm__ volatile("yield")
#define DODIFF_READ_FLOAT_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define DODIFF_WRITE_FLOAT_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode))
#elif defined(_M_ARM64)
#define DODIFF_ARM64
#define DODIFF_PAUSE() __yield()
#define DODIFF_READ_FLOAT_MODE(mode) ((mode) = _ReadStatusReg(0x5A20))  // FPCR
#define DODIFF_WRITE_FLOAT_MODE(mode) _WriteStatusReg(0x5A20, mode)
#elif defined(__arm__) && defined(__ARM_FP)
#define DODIFF_ARM32
#if __ARM_ARCH >= 7
#define DODIFF_PAUSE() __asm__ volatile("yield")
#else
#define DODIFF_PAUSE() ((void)0)
#endif
#define DODIFF_READ_FLOAT_MODE(mode) __asm__ volatile("vmrs %0, fpscr" : "=r"(mode))
#define DODIFF_WRITE_FLOAT_MODE(mode) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode))
#else
#define DODIFF_PAUSE() ((void)0)
#define DODIFF_READ_FLOAT_MODE(mode) ((mode) = 0)
#define DODIFF_WRITE_FLOAT_MODE(mode) ((void)(mode))
#endif
/// @endcond
