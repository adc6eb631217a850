#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Discrete Fourier transforms, in O(n log n) time at any length. A complex tensor has a last axis of size 2 for its
// real and imaginary parts, which `axes` do not count: -1 is the axis before it.
namespace dodiff {

/// Which direction divides by the length.
enum class FftNorm : std::uint8_t {
  backward,
  ortho,  ///< both, by its square root
  forward,
};

struct FftOptions {
  /// The axes to transform: `{-2, -1}` for images.
  Integers axes = -1;
  /// The signal's length along each, to which it is cut or padded with zeros. By default it is the axis's size, but
  /// for irfft's last axis 2 * (size - 1).
  Integers lengths{};
  FftNorm norm = FftNorm::backward;
};

/// Complex to complex.
Variable fft(const Input& x, const FftOptions& options = {});
Variable ifft(const Input& x, const FftOptions& options = {});
/// Real to complex. Along the last of the axes it keeps the length / 2 + 1 frequencies that are not negative.
Variable rfft(const Input& x, const FftOptions& options = {});
/// The inverse of rfft.
Variable irfft(const Input& x, const FftOptions& options = {});

}  // namespace dodiff
