#pragma once

#include <complex>
#include <cstdint>

// The vector loops of Fourier transforms. Several lines are transformed side by side, each in a lane of its own.
namespace dodiff::kernels {

// Element k of line l is real[k * pitch + l] + i imaginary[k * pitch + l].
template <class T>
struct Lines {
  T* real;
  T* imaginary;
  std::int64_t pitch;
  std::int64_t count;

  // Swapping the parts before and after a transform inverts it.
  Lines swapped() const { return {imaginary, real, pitch, count}; }
};

template <class T>
struct Butterflies {
  // One pass of Stockham's algorithm, of radix 2 to 5, after passes whose radices multiply to `done`. `roots` has
  // exp(-2 pi i k / length) for each k.
  void (*pass)(const Lines<T>& from, const Lines<T>& to, std::int64_t length, std::int64_t done, int radix,
               const std::complex<T>* roots);
  // Multiplies element k by factors[k], for each k below `length`.
  void (*multiply)(const Lines<T>& lines, const std::complex<T>* factors, std::int64_t length);
  // Multiplies each element of lines that have no gaps by its own factor.
  void (*multiply_each)(const Lines<T>& lines, const T* real, const T* imaginary, std::int64_t elements);
  void (*scale)(T* elements, std::int64_t count, T factor);
};

// Those of the instruction set in use.
Butterflies<float> butterflies(float /*type*/);
Butterflies<double> butterflies(double /*type*/);

}  // namespace dodiff::kernels
