#include "kernels/fft/butterflies.hpp"

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fft/butterflies.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Complex {
  Vector<T> real;
  Vector<T> imaginary;

  HWY_INLINE Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
  HWY_INLINE Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
  HWY_INLINE Complex operator*(double factor) const {
    return {real * splat(static_cast<T>(factor)), imaginary * splat(static_cast<T>(factor))};
  }
  HWY_INLINE Complex operator*(Complex other) const {
    return {hn::MulSub(real, other.real, imaginary * other.imaginary),
            hn::MulAdd(real, other.imaginary, imaginary * other.real)};
  }
  HWY_INLINE Complex operator*(std::complex<T> factor) const {
    return *this * Complex{splat(factor.real()), splat(factor.imag())};
  }
  // Sets `less` and `more` to this less, and plus, i times `other`.
  HWY_INLINE void spread(Complex other, Complex& less, Complex& more) const {
    less = {real + other.imaginary, imaginary - other.real};
    more = {real - other.imaginary, imaginary + other.real};
  }
};

template <class T, int kRadix>
HWY_INLINE void transform(const Complex<T>* x, Complex<T>* y) {
  if constexpr (kRadix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (kRadix == 3) {
    constexpr double kSine = 0.86602540378443864676;
    const Complex<T> sum = x[1] + x[2];
    y[0] = x[0] + sum;
    (x[0] - sum * 0.5).spread((x[1] - x[2]) * kSine, y[1], y[2]);
  } else if constexpr (kRadix == 4) {
    const Complex<T> even = x[0] + x[2];
    const Complex<T> odd = x[1] + x[3];
    y[0] = even + odd;
    y[2] = even - odd;
    (x[0] - x[2]).spread(x[1] - x[3], y[1], y[3]);
  } else {
    // Of one fifth and of two fifths of a turn.
    constexpr double kCosine1 = 0.30901699437494742410;
    constexpr double kCosine2 = -0.80901699437494742410;
    constexpr double kSine1 = 0.95105651629515357212;
    constexpr double kSine2 = 0.58778525229247312917;
    const Complex<T> sum1 = x[1] + x[4];
    const Complex<T> sum2 = x[2] + x[3];
    const Complex<T> gap1 = x[1] - x[4];
    const Complex<T> gap2 = x[2] - x[3];
    y[0] = x[0] + (sum1 + sum2);
    (x[0] + (sum1 * kCosine1 + sum2 * kCosine2)).spread(gap1 * kSine1 + gap2 * kSine2, y[1], y[4]);
    (x[0] + (sum1 * kCosine2 + sum2 * kCosine1)).spread(gap1 * kSine2 - gap2 * kSine1, y[2], y[3]);
  }
}

template <class T, int kRadix>
HWY_FLATTEN HWY_NOINLINE void pass_of(Lines<T> from, Lines<T> to, std::int64_t length, std::int64_t done,
                                      const std::complex<T>* roots) {
  // `done` neighbouring elements share their roots. With no gap between them, they fill vectors together.
  const std::int64_t together = from.pitch == from.count ? done : 1;
  const std::int64_t apart = length / kRadix * from.pitch;
  for (std::int64_t first = 0; first < length / kRadix; first += done) {
    std::complex<T> turns[kRadix];
    DODIFF_UNROLL(5)
    for (int j = 1; j < kRadix; ++j) turns[j] = roots[first * j];
    for (std::int64_t k = 0; k < done; k += together) {
      const std::int64_t source = (first + k) * from.pitch;
      const std::int64_t target = (first * kRadix + k) * to.pitch;
      Row<T>{together * from.count}.each([&](auto at) HWY_ATTR {
        Complex<T> x[kRadix]{};
        Complex<T> y[kRadix]{};
        DODIFF_UNROLL(5)
        for (int j = 0; j < kRadix; ++j)
          x[j] = {at.read(from.real + source + j * apart), at.read(from.imaginary + source + j * apart)};
        transform<T, kRadix>(x, y);
        DODIFF_UNROLL(5)
        for (int j = 0; j < kRadix; ++j) {
          const Complex<T> turned = j == 0 ? y[j] : y[j] * turns[j];
          at.write(turned.real, to.real + target + j * done * to.pitch);
          at.write(turned.imaginary, to.imaginary + target + j * done * to.pitch);
        }
      });
    }
  }
}

template <class T>
void pass(const Lines<T>& from, const Lines<T>& to, std::int64_t length, std::int64_t done, int radix,
          const std::complex<T>* roots) {
  switch (radix) {
    case 2: return pass_of<T, 2>(from, to, length, done, roots);
    case 3: return pass_of<T, 3>(from, to, length, done, roots);
    case 4: return pass_of<T, 4>(from, to, length, done, roots);
    default: return pass_of<T, 5>(from, to, length, done, roots);
  }
}

template <class T>
HWY_FLATTEN void multiply(const Lines<T>& lines, const std::complex<T>* factors, std::int64_t length) {
  for (std::int64_t k = 0; k < length; ++k) {
    T* real = lines.real + k * lines.pitch;
    T* imaginary = lines.imaginary + k * lines.pitch;
    Row<T>{lines.count}.each([&](auto at) HWY_ATTR {
      const Complex<T> product = Complex<T>{at.read(real), at.read(imaginary)} * factors[k];
      at.write(product.real, real);
      at.write(product.imaginary, imaginary);
    });
  }
}

template <class T>
HWY_FLATTEN void multiply_each(const Lines<T>& lines, const T* real, const T* imaginary, std::int64_t elements) {
  Row<T>{elements}.each([&](auto at) HWY_ATTR {
    const Complex<T> x{at.read(lines.real), at.read(lines.imaginary)};
    const Complex<T> product = x * Complex<T>{at.read(real), at.read(imaginary)};
    at.write(product.real, lines.real);
    at.write(product.imaginary, lines.imaginary);
  });
}

template <class T>
HWY_FLATTEN void scale(T* elements, std::int64_t count, T factor) {
  Row<T>{count}.each([&](auto at) HWY_ATTR { at.write(at.read(elements) * splat(factor), elements); });
}

Butterflies<float> of_floats() { return {pass<float>, multiply<float>, multiply_each<float>, scale<float>}; }
Butterflies<double> of_doubles() { return {pass<double>, multiply<double>, multiply_each<double>, scale<double>}; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(of_floats);
HWY_EXPORT(of_doubles);

Butterflies<float> butterflies(float /*type*/) { return HWY_DYNAMIC_DISPATCH(of_floats)(); }
Butterflies<double> butterflies(double /*type*/) { return HWY_DYNAMIC_DISPATCH(of_doubles)(); }

}  // namespace dodiff::kernels
#endif
