#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/graph.hpp"

// Ops that read a tensor between its elements.
namespace dodiff {

enum class Interpolation : std::uint8_t {
  nearest,
  linear,
  cubic,     ///< Keys' cubic convolution
  mitchell,  ///< the Mitchell-Netravali cubic
  lanczos3,
  lanczos5,
  gaussian,  ///< with a deviation of half an element, cut off at three deviations
  area,      ///< the mean of what each result covers, weighing parts of elements: TensorFlow's "area"
  adaptive,  ///< the mean of the elements that each result touches: PyTorch's "area"
};

/// Where position i of the result lies in the input, when `size` positions become `count` = size * scale.
enum class Coordinates : std::uint8_t {
  half_pixel,            ///< (i + 0.5) / scale - 0.5
  half_pixel_symmetric,  ///< the same, but centred when the count was rounded
  pytorch_half_pixel,    ///< the same as half_pixel, but 0 when the count is 1
  align_corners,         ///< i (size - 1) / (count - 1)
  asymmetric,            ///< i / scale
  tf_half_pixel,         ///< (i + 0.5) / scale, for nearest with Rounding::floor
  crop,                  ///< the first and last positions lie at the ends of `region`
};

/// Which element is the nearest.
enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil };

/// How `resize` treats sizes whose ratios to the input's differ.
enum class Aspect : std::uint8_t {
  stretch,
  not_larger,   ///< scales every axis by the least ratio
  not_smaller,  ///< by the greatest
};

struct ResizeOptions {
  Interpolation mode = Interpolation::linear;
  /// The axes to resize. By default they are the last ones, or with `channels_last` those before the last.
  Integers axes{};
  bool channels_last = false;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::half_down;
  Aspect aspect = Aspect::stretch;
  /// Widens the filter when shrinking, so that every element counts.
  bool antialias = false;
  /// Leaves out what the filter reaches beyond the ends, instead of repeating the end's element.
  bool exclude_outside = false;
  /// Keys' parameter. TensorFlow 2 and Pillow have -0.5.
  double cubic_coefficient = -0.75;
  /// For Coordinates::crop: all the starts and then all the ends, where 0 is an axis's first element and 1 its last.
  Variable region{};
  /// For Coordinates::crop: the value outside the input.
  double fill = 0;
};

/// Resizes one axis for each of `sizes`. Integers are interpolated as reals and rounded. Only x has a gradient.
Variable resize(const Input& x, const Integers& sizes, const ResizeOptions& options = {});
/// Resizes to floor(size * scale), and places the results by the scales themselves. A variable is a floating vector.
/// A size or a position that is whole but for the rounding of its scale is whole: 10 elements by 0.7F give 7.
Variable rescale(const Input& x, const std::vector<double>& scales, const ResizeOptions& options = {});
Variable rescale(const Input& x, const Input& scales, const ResizeOptions& options = {});

struct UpsampleOptions {
  /// Images are [batch, *spatial, channels] instead of [batch, channels, *spatial].
  bool channels_last = false;
};

/// Repeats each position of an image, by one whole factor for each spatial axis or one for all.
Variable upsample(const Input& x, const Integers& factors, const UpsampleOptions& options = {});

/// What lies outside the image.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  /// nearest, linear or cubic.
  Interpolation mode = Interpolation::linear;
  GridPadding padding = GridPadding::zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, rather than their outer edges.
  bool align_corners = false;
  bool channels_last = false;
};

/// Reads the image x [batch, channels, *spatial] at the points of `grid` [batch, *points, spatial axes], and gives
/// [batch, channels, *points]. A point's coordinates run from -1 to 1, and start with the last spatial axis: (x, y).
Variable grid_sample(const Input& x, const Input& grid, const GridSampleOptions& options = {});

struct AffineGridOptions {
  /// As in GridSampleOptions.
  bool align_corners = false;
};

/// The grid over the 2 or 3 spatial sizes `shape` under the affine maps `theta`: [batch, 2, 3] or [batch, 3, 4].
Variable affine_grid(const Input& theta, const Integers& shape, const AffineGridOptions& options = {});

struct CropAndResizeOptions {
  /// nearest or linear.
  Interpolation mode = Interpolation::linear;
  /// The value outside the image.
  double fill = 0;
  bool channels_last = false;
};

/// Resizes each of `boxes` [count, 4], in the image that `image_indices` [count] names, to the height and width
/// `shape`. A box is (top, left, bottom, right), where 0 is the first row or column and 1 the last.
Variable crop_and_resize(const Input& images, const Input& boxes, const Input& image_indices, const Integers& shape,
                         const CropAndResizeOptions& options = {});

}  // namespace dodiff
