#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Discrete Fourier transforms, which take O(n log n) time for any length.
///
/// A complex tensor has an extra last axis of size 2, for the real and imaginary parts. FftOptions::axes ignores that
/// axis, so -1 means the axis before it.

namespace dodiff {

/// Selects how a transform is normalised.
enum class FftNorm : std::uint8_t {
  backward,  ///< The inverse transform divides by the length.
  ortho,     ///< Both transforms divide by the square root of the length.
  forward,   ///< The forward transform divides by the length.
};

/// Options for the Fourier transforms.
struct FftOptions {
  /// The axes to transform. For images, use `{-2, -1}`.
  Integers axes = -1;
  /// The signal's length along each of `axes`. The signal is truncated or padded with zeros to this length. The default
  /// is the axis's size, except for the last axis of irfft(), where it is `2 * (size - 1)`.
  Integers lengths{};
  /// The normalisation.
  FftNorm norm = FftNorm::backward;
};

/// Computes the Fourier transform of a complex tensor.
DODIFF_API Variable fft(const Input& x, const FftOptions& options = {});
/// Computes the inverse of fft().
DODIFF_API Variable ifft(const Input& x, const FftOptions& options = {});
/// Computes the Fourier transform of a real tensor. Along the last transformed axis, the complex result has only the
/// `length / 2 + 1` non-negative frequencies.
DODIFF_API Variable rfft(const Input& x, const FftOptions& options = {});
/// Computes the inverse of rfft(). The result is real.
DODIFF_API Variable irfft(const Input& x, const FftOptions& options = {});

}  // namespace dodiff
