// Softmax of one line, and its gradient.
#if defined(DODIFF_KERNELS_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DODIFF_KERNELS_SOFTMAX_INL
#undef DODIFF_KERNELS_SOFTMAX_INL
#else
#define DODIFF_KERNELS_SOFTMAX_INL
#endif

#include "kernels/common/lines-inl.hpp"
#include "kernels/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {

// What to take from a line before exponentiating it: its greatest element, if that is finite.
template <class T, class Line>
HWY_INLINE Vector<T> shift_of(Line line, const T* x) {
  const Vector<T> greatest = line.greatest(x);
  return hn::IfThenElseZero(hn::IsFinite(greatest), greatest);
}

// Only a wholly masked line's exponentials add up to 0. Calling that 1 gives it no NaN.
template <class T>
HWY_INLINE Vector<T> unless_masked(Vector<T> total) {
  return hn::IfThenElse(total == splat<T>(0), splat<T>(1), total);
}

// Writes exp(x - shift) to y, which may be x, and returns the reciprocal of their sum.
template <class T, class Line>
HWY_INLINE Vector<T> write_exponentials(Line line, const T* x, T* y) {
  const Vector<T> shift = shift_of(line, x);
  const Vector<T> total = line.sum([&](auto at) HWY_ATTR {
    const Vector<T> term = vector_exp<T>(at.read(x) - shift);
    at.write(term, y);
    return term;
  });
  return splat<T>(1) / unless_masked<T>(total);
}

template <class T, class Line>
HWY_INLINE void softmax_line(Line line, const T* x, T* y) {
  const Vector<T> factor = write_exponentials(line, x, y);
  line.each([&](auto at) HWY_ATTR { at.write(at.read(y) * factor, y); });
}

// `scale` times the gradient at softmax's input, from its result y. `result` may be `gradient`.
template <class T, class Line>
HWY_INLINE void softmax_bp_line(Line line, const T* y, const T* gradient, T* result, T scale) {
  const Vector<T> mean = line.sum([&](auto at) HWY_ATTR { return vector_chain<T>(at.read(gradient), at.read(y)); });
  line.each([&](auto at)
                HWY_ATTR { at.write(vector_chain<T>(at.read(gradient) - mean, at.read(y)) * splat(scale), result); });
}

}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
