// What every Highway kernel shares. It is compiled once for each instruction set, hence the guard that toggles.
#if defined(DODIFF_KERNELS_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_SIMD_INL
#undef DODIFF_KERNELS_SIMD_INL
#else
#define DODIFF_KERNELS_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dodiff/compiler.h"

// Few processors run the fallback, and every program holds it. So it is optimised for size, unless it is alone.
#if HWY_TARGET == HWY_SCALAR && HWY_TARGETS != HWY_SCALAR && HWY_COMPILER_GCC_ACTUAL && defined(__OPTIMIZE__)
#undef HWY_BEFORE_NAMESPACE
#undef HWY_AFTER_NAMESPACE
#define HWY_BEFORE_NAMESPACE() DODIFF_BEGIN_SMALL_CODE static_assert(true)
#define HWY_AFTER_NAMESPACE() DODIFF_END_SMALL_CODE static_assert(true)
#endif

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;

// For float: 16 on AVX-512, 8 on AVX2, 4 on NEON, and 1 in the fallback.
template <class T>
inline constexpr std::int64_t kLanes = static_cast<std::int64_t>(hn::MaxLanes(Tag<T>()));

inline constexpr int kVectorRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vector<T> load(const T* source) {
  return hn::LoadU(Tag<T>(), source);
}

template <class T>
HWY_INLINE void store(Vector<T> value, T* target) {
  hn::StoreU(value, Tag<T>(), target);
}

// The first `count` lanes, 0 to kLanes; the others are zero. No memory past them is touched.
template <class T>
HWY_INLINE Vector<T> load_first(const T* source, std::int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const auto mask = hn::FirstN(Tag<T>(), static_cast<std::size_t>(count)).raw;
  if constexpr (sizeof(T) == 4) {
    return hn::BitCast(Tag<T>(), Vector<float>{_mm512_maskz_loadu_ps(mask, source)});
  } else {
    return hn::BitCast(Tag<T>(), Vector<double>{_mm512_maskz_loadu_pd(mask, source)});
  }
#elif HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(Tag<T>(), static_cast<std::size_t>(count)), Tag<T>(), source);
#else
  T lanes[kLanes<T>] = {};
  for (std::int64_t lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) lanes[lane] = source[lane];
  }
  return load(lanes);
#endif
}

// Stores the first `count` lanes, 0 to kLanes. AVX2's masked store is slower than this on AMD's processors.
template <class T>
HWY_INLINE void store_first(Vector<T> value, T* target, std::int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(Tag<T>(), static_cast<std::size_t>(count)), Tag<T>(), target);
#else
  T lanes[kLanes<T>];
  store(value, lanes);
  std::int64_t done = 0;
  DODIFF_UNROLL(4)
  for (std::int64_t part = kLanes<T>; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(target + done, lanes + done, static_cast<std::size_t>(part) * sizeof(T));
    done += part;
  }
#endif
}

template <class T>
HWY_INLINE T sum_of_lanes(Vector<T> value) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), value));
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
