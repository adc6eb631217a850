#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that interpolate between elements: resizing, upsampling and grid sampling.

namespace dodiff {

/// The interpolation method.
enum class Interpolation : std::uint8_t {
  nearest,   ///< Takes the nearest element.
  linear,    ///< Interpolates linearly along each axis (bilinear for images).
  cubic,     ///< Uses Keys' cubic convolution.
  mitchell,  ///< Uses the Mitchell-Netravali cubic filter.
  lanczos3,  ///< Uses the Lanczos filter with radius 3.
  lanczos5,  ///< Uses the Lanczos filter with radius 5.
  gaussian,  ///< Uses a Gaussian with a standard deviation of half an element, cut off at three deviations.
  area,      ///< Averages the area that each output covers, weighting partial elements, like TensorFlow's "area".
  adaptive,  ///< Averages all elements that each output touches, like PyTorch's "area".
};

/// Maps position i of the result to a position in the input. An axis of `size` positions is resized to
/// `count = size * scale` positions.
enum class Coordinates : std::uint8_t {
  half_pixel,            ///< Uses `(i + 0.5) / scale - 0.5`.
  half_pixel_symmetric,  ///< Works like `half_pixel`, but stays centred when the count was rounded.
  pytorch_half_pixel,    ///< Works like `half_pixel`, but uses 0 when the count is 1.
  align_corners,         ///< Uses `i * (size - 1) / (count - 1)`.
  asymmetric,            ///< Uses `i / scale`.
  tf_half_pixel,         ///< Uses `(i + 0.5) / scale`. It is meant for `nearest` with Rounding::floor.
  crop,                  ///< Puts the first and last positions at the ends of ResizeOptions::region.
};

/// Selects how Interpolation::nearest rounds a position. `half_down` and `half_up` round to the nearest element, and
/// differ only in a tie. `floor` always rounds down, and `ceil` always rounds up.
enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil };

/// Selects what resize() does if the requested sizes would change the aspect ratio.
enum class Aspect : std::uint8_t {
  stretch,      ///< Uses the requested sizes exactly.
  not_larger,   ///< Keeps the aspect ratio, and scales every axis by the smallest requested factor.
  not_smaller,  ///< Keeps the aspect ratio, and scales every axis by the largest requested factor.
};

/// Options for resize() and rescale().
struct ResizeOptions {
  /// The interpolation method.
  Interpolation mode = Interpolation::linear;
  /// The axes to resize. The default is the last axes.
  Integers axes{};
  /// Treats the last axis as channels, so the default `axes` are those just before it.
  bool channels_last = false;
  /// The mapping from positions in the result to positions in the input.
  Coordinates coordinates = Coordinates::half_pixel;
  /// The rounding for Interpolation::nearest.
  Rounding rounding = Rounding::half_down;
  /// Whether to keep the aspect ratio.
  Aspect aspect = Aspect::stretch;
  /// Widens the filter when shrinking, so that every input element contributes.
  bool antialias = false;
  /// Ignores the parts of the filter that fall outside the input. By default the edge element is repeated there.
  bool exclude_outside = false;
  /// The parameter of Interpolation::cubic. TensorFlow 2 and Pillow use -0.5.
  double cubic_coefficient = -0.75;
  /// The region for Coordinates::crop: first the start on each axis, then the end on each. 0 is an axis's first
  /// element, and 1 is its last.
  Variable region{};
  /// The value outside the input, for Coordinates::crop.
  double fill = 0;
};

/// Resizes `x` to `sizes`, which has one size for each resized axis. Integers are interpolated as floating-point
/// numbers and then rounded. Only `x` gets a gradient.
DODIFF_API Variable resize(const Input& x, const Integers& sizes, const ResizeOptions& options = {});
/// Resizes each axis to `floor(size * scale)`. Positions are computed from the given scales, not from the rounded
/// sizes.
///
/// A size or position that misses a whole number only through the rounding error of its scale counts as that whole
/// number. For example, 10 elements scaled by `0.7F` give 7.
DODIFF_API Variable rescale(const Input& x, const std::vector<double>& scales, const ResizeOptions& options = {});
/// Works like the overload above, with the scales in a floating-point vector variable.
DODIFF_API Variable rescale(const Input& x, const Input& scales, const ResizeOptions& options = {});

/// Options for upsample().
struct UpsampleOptions {
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Enlarges an image by repeating each position. `factors` has one integer for each spatial axis, or one for all.
DODIFF_API Variable upsample(const Input& x, const Integers& factors, const UpsampleOptions& options = {});

/// Selects the values outside the image: `zeros`, the nearest element on the `border`, or a `reflection` of the image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

/// Options for grid_sample().
struct GridSampleOptions {
  /// The interpolation method: `nearest`, `linear` or `cubic`.
  Interpolation mode = Interpolation::linear;
  /// The values outside the image.
  GridPadding padding = GridPadding::zeros;
  /// If true, -1 and 1 are the centres of the outermost elements. If false, they are the outer edges of those elements.
  bool align_corners = false;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Samples the image `x` at the points in `grid`.
///
/// `x` has shape `[batch, channels, *spatial]`, `grid` has `[batch, *points, spatial axes]`, and the result has
/// `[batch, channels, *points]`. A point's coordinates range from -1 to 1. They list the last spatial axis first, as in
/// (x, y).
DODIFF_API Variable grid_sample(const Input& x, const Input& grid, const GridSampleOptions& options = {});

/// Options for affine_grid().
struct AffineGridOptions {
  /// Selects what -1 and 1 mean. See GridSampleOptions::align_corners.
  bool align_corners = false;
};

/// Creates a grid for grid_sample() from the affine transforms `theta`. `shape` has 2 or 3 spatial sizes, and `theta`
/// has shape `[batch, 2, 3]` or `[batch, 3, 4]` to match.
DODIFF_API Variable affine_grid(const Input& theta, const Integers& shape, const AffineGridOptions& options = {});

/// Options for crop_and_resize().
struct CropAndResizeOptions {
  /// The interpolation method: `nearest` or `linear`.
  Interpolation mode = Interpolation::linear;
  /// The value outside the image.
  double fill = 0;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Crops boxes from images, and resizes each to `shape`, which is a height and a width.
///
/// `boxes` has shape `[count, 4]`. A box is (top, left, bottom, right), where 0 is the first row or column and 1 is the
/// last. `image_indices` has shape `[count]`, and selects the image for each box.
DODIFF_API Variable crop_and_resize(const Input& images, const Input& boxes, const Input& image_indices,
                                    const Integers& shape, const CropAndResizeOptions& options = {});

}  // namespace dodiff
