// Operations on vectors of float or double that mean the same on every instruction set, which Highway's own Min, Max
// and Abs do not for NaN and -0.
#if defined(DODIFF_KERNELS_REALS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_REALS_INL
#undef DODIFF_KERNELS_REALS_INL
#else
#define DODIFF_KERNELS_REALS_INL
#endif

#include <array>
#include <cmath>
#include <limits>

#include "kernels/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

template <class T>
using Mask = hn::Mask<Tag<T>>;
template <class T>
using Bits = hwy::MakeUnsigned<T>;

template <class T>
inline constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
// Adding this rounds a moderate number to a whole one, and leaves that in the sum's low bits.
template <class T>
inline constexpr T kShifter = T{1.5} / std::numeric_limits<T>::epsilon();

template <class T>
HWY_INLINE Vector<Bits<T>> to_bits(Vector<T> x) {
  return hn::BitCast(Tag<Bits<T>>(), x);
}

template <class T>
HWY_INLINE Vector<T> from_bits(Vector<Bits<T>> bits) {
  return hn::BitCast(Tag<T>(), bits);
}

// The power of two whose biased exponent is in the low bits.
template <class T>
HWY_INLINE Vector<T> from_exponent(Vector<Bits<T>> bits) {
  return from_bits<T>(hn::ShiftLeft<kMantissaBits<T>>(bits));
}

template <class T>
HWY_INLINE Vector<T> magnitude(Vector<T> x) {
  return hn::AndNot(splat<T>(-0.0), x);
}

template <class T>
HWY_INLINE Vector<T> with_sign_of(Vector<T> x, Vector<T> sign) {
  return hn::CopySignToAbs(magnitude<T>(x), sign);
}

// x, unless it is below `bound`. So NaN stays.
template <class T>
HWY_INLINE Vector<T> at_least(Vector<T> x, Vector<T> bound) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(x < bound, bound, x);
#endif
}

// x, unless it is above `bound`.
template <class T>
HWY_INLINE Vector<T> at_most(Vector<T> x, Vector<T> bound) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(x > bound, bound, x);
#endif
}

// `product`, but 0 where a or b is.
template <class T>
HWY_INLINE Vector<T> unless_zero(Vector<T> product, Vector<T> a, Vector<T> b) {
  return hn::IfThenZeroElse(hn::Or(a == splat<T>(0), b == splat<T>(0)), product);
}

// a * b, but 0 if either is 0.
template <class T>
HWY_INLINE Vector<T> vector_chain(Vector<T> a, Vector<T> b) {
  return unless_zero<T>(a * b, a, b);
}

// Applies a scalar function to each lane.
template <class T, class Function, class... Vectors>
HWY_INLINE Vector<T> by_lane(const Function& function, Vectors... arguments) {
  const auto spill = [](Vector<T> vector) {
    std::array<T, kLanes<T>> lanes;
    store(vector, lanes.data());
    return lanes;
  };
  std::array<T, kLanes<T>> results;
  [&](const auto&... lanes) {
    for (std::size_t lane = 0; lane < results.size(); ++lane) results[lane] = function(lanes[lane]...);
  }(spill(arguments)...);
  return load(results.data());
}

// `usual`, with the scalar function's result in the lanes that are `rare`.
template <class T, class Function, class... Vectors>
HWY_INLINE Vector<T> unless(Mask<T> rare, Vector<T> usual, const Function& function, Vectors... arguments) {
  if (HWY_LIKELY(hn::AllFalse(Tag<T>(), rare))) return usual;
  return hn::IfThenElse(rare, by_lane<T>(function, arguments...), usual);
}

// a * b + c with one rounding, also where hn::MulAdd has two.
template <class T>
HWY_INLINE Vector<T> fused_multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  return by_lane<T>([](T x, T y, T z) { return std::fma(x, y, z); }, a, b, c);
#endif
}

// What rounding took from `product`, which is a * b.
template <class T>
HWY_INLINE Vector<T> product_error(Vector<T> a, Vector<T> b, Vector<T> product) {
#if HWY_NATIVE_FMA
  return hn::MulSub(a, b, product);
#else
  return fused_multiply_add<T>(a, b, hn::Neg(product));
#endif
}

// The coefficients start with the lowest power's. Pairing them halves the chain of dependent instructions.
template <class T, std::size_t kCount>
HWY_INLINE Vector<T> polynomial(Vector<T> x, const std::array<T, kCount>& coefficients) {
  const auto square = x * x;
  auto sum = splat<T>(coefficients.back());
  if constexpr (kCount % 2 == 0) sum = hn::MulAdd(sum, x, splat<T>(coefficients[kCount - 2]));
  DODIFF_UNROLL(16)
  for (std::size_t end = (kCount - 1) / 2 * 2; end > 0; end -= 2) {
    sum = hn::MulAdd(sum, square, hn::MulAdd(splat<T>(coefficients[end - 1]), x, splat<T>(coefficients[end - 2])));
  }
  return sum;
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
