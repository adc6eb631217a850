// No target builds this file: it is compiled only for Windows.
//
// MinGW-w64 has its own versions of the C library's mathematics, and some are inaccurate: its fma rounds twice, and its
// tan of a large argument is wholly wrong. These definitions come before those in the link, and call the Universal C
// Runtime, which is part of Windows 10 and is what MSVC uses.
#ifdef __MINGW32__

#include "platform/windows/calls.hpp"

namespace {

template <class Function>
Function* runtime_function(const char* name) {
  static const HMODULE runtime = LoadLibraryExW(L"ucrtbase.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(runtime, name)));
}

}  // namespace

#define DODIFF_FORWARD(Real, name, parameters, arguments)                   \
  extern "C" Real name parameters {                                         \
    static auto* const function = runtime_function<Real parameters>(#name); \
    return function arguments;                                              \
  }
#define DODIFF_UNARY(name)                      \
  DODIFF_FORWARD(double, name, (double x), (x)) \
  DODIFF_FORWARD(float, name##f, (float x), (x))
#define DODIFF_BINARY(name)                                  \
  DODIFF_FORWARD(double, name, (double x, double y), (x, y)) \
  DODIFF_FORWARD(float, name##f, (float x, float y), (x, y))

DODIFF_UNARY(sin)
DODIFF_UNARY(cos)
DODIFF_UNARY(tan)
DODIFF_UNARY(asinh)
DODIFF_UNARY(acosh)
DODIFF_UNARY(atanh)
DODIFF_UNARY(exp)
DODIFF_UNARY(expm1)
DODIFF_UNARY(log)
DODIFF_UNARY(log1p)
DODIFF_UNARY(lgamma)
DODIFF_UNARY(tgamma)
DODIFF_BINARY(pow)
DODIFF_BINARY(fdim)
DODIFF_FORWARD(double, fma, (double x, double y, double z), (x, y, z))
DODIFF_FORWARD(float, fmaf, (float x, float y, float z), (x, y, z))

// GCC makes one call of a sine and a cosine, and would do so here too if it knew what these call.
#define DODIFF_SINE_AND_COSINE(Real, suffix)                                    \
  extern "C" void sincos##suffix(Real x, Real* sine, Real* cosine) {            \
    static auto* const sine_of = runtime_function<Real(Real)>("sin" #suffix);   \
    static auto* const cosine_of = runtime_function<Real(Real)>("cos" #suffix); \
    *sine = sine_of(x);                                                         \
    *cosine = cosine_of(x);                                                     \
  }
DODIFF_SINE_AND_COSINE(double, )
DODIFF_SINE_AND_COSINE(float, f)

#endif
