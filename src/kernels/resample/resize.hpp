#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "dodiff/kernel.hpp"
#include "dodiff/ops/resize.hpp"

namespace dodiff::kernels {

// How to interpolate, as in ResizeOptions.
struct Filter {
  Interpolation mode;
  Coordinates coordinates;
  Rounding rounding;
  bool antialias;
  bool exclude_outside;
  double cubic_coefficient;
};

// A size or a position counts as whole if it is within the rounding of its scale of being so. A scale that float32
// holds is taken to have been rounded to float32, unless it is a multiple of 1 / kExactScaleSteps, such as 0.75.
inline constexpr double kExactScaleSteps = 1024;
inline constexpr double kFloat32ScaleError = 0x1p-23;
inline constexpr double kFloat64ScaleError = 0x1p-50;
// Returns size * scale + offset, or the whole number that it stands for.
double scaled_size(double size, double scale, double offset = 0);

// An axis of `size` positions that becomes one of `count`.
struct Stretch {
  std::int64_t size;
  std::int64_t count;
  // By default, count / size.
  std::optional<double> scale{};
  // The region of Coordinates::crop.
  double start = 0;
  double end = 1;
};

// A sparse matrix by rows. That of a resized axis has a row for each result, which is empty outside a crop.
struct Taps {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int64_t> positions;
  std::vector<double> weights;

  std::int64_t rows() const { return std::ssize(starts) - 1; }
  bool is_identity(std::int64_t columns) const;
  Taps transposed(std::int64_t columns) const;
};

// Throws if the scale does not give the count, or the region is not finite.
Taps taps_of(const Filter& filter, const Stretch& stretch);

// An input of float32 or float64 that holds settings, with its value if that is known beforehand.
struct Settings {
  std::size_t input;
  DType dtype;
  Tensor value;
};

struct Resizing {
  DType dtype;
  // The shape before resizing, and for each of `axes` its size after.
  Sizes sizes;
  Sizes axes;
  Sizes counts;
  Filter filter;
  double fill;
  // Goes from the result's gradient to the input's.
  bool adjoint;
  std::optional<Settings> scales;
  std::optional<Settings> region;
};

// Resizes input 0 one axis at a time.
Kernel resize(const Resizing& resizing);

}  // namespace dodiff::kernels
