#pragma once

#include <cstdint>
#include <limits>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops for colours, crops and bounding boxes. In the colour ops, `axis` is the axis of the three colour channels.

namespace dodiff {

/// Converts RGB to HSV. Hue and saturation range from 0 to 1, and the value has the input's scale. Grey has hue 0.
DODIFF_API Variable rgb_to_hsv(const Input& x, Integer axis = -1);
/// Converts HSV to RGB. It is the inverse of rgb_to_hsv().
DODIFF_API Variable hsv_to_rgb(const Input& x, Integer axis = -1);
/// @{
/// Converts between RGB and YIQ or YUV, with the same matrices as TensorFlow.
DODIFF_API Variable rgb_to_yiq(const Input& x, Integer axis = -1);
DODIFF_API Variable yiq_to_rgb(const Input& x, Integer axis = -1);
DODIFF_API Variable rgb_to_yuv(const Input& x, Integer axis = -1);
DODIFF_API Variable yuv_to_rgb(const Input& x, Integer axis = -1);
/// @}

/// Rotates the hue by `delta`, where 1 is a full turn.
DODIFF_API Variable adjust_hue(const Input& x, const Operand& delta, Integer axis = -1);
/// Multiplies the saturation by `factor`, and clips it to the range from 0 to 1.
DODIFF_API Variable adjust_saturation(const Input& x, const Operand& factor, Integer axis = -1);
/// Multiplies each element's distance from its channel's mean by `factor`. The last three axes form an image. `axis` is
/// its channel axis, and may have any size.
DODIFF_API Variable adjust_contrast(const Input& x, const Operand& factor, Integer axis = -1);

/// Crops `x` at a random position, which changes on each run. `shape` gives the crop's sizes along the last axes of
/// `x`.
///
/// If `shape` does not cover the first axis, that axis is the batch, and each sample gets its own position. Axes
/// between the batch and the crop, such as channels, share the position. So `{height, width}` crops a batch
/// `[batch, channels, ...]`, and `{channels, height, width}` crops one image or a batch.
DODIFF_API Variable random_crop(const Input& x, const Integers& shape);

/// Options for non_max_suppression().
struct SuppressionOptions {
  /// The maximum number of boxes to keep in each set: a number, or an integer variable with one element.
  Integers limit = std::numeric_limits<std::int32_t>::max();
  /// A box is dropped if its intersection over union with a kept box is greater than this.
  Operand iou_threshold = 0.5;
  /// A box is kept only if its score is greater than this.
  Operand score_threshold = -std::numeric_limits<double>::infinity();
  /// Reads each box as its centre and its two sizes, instead of two opposite corners.
  bool centers = false;
};

/// Selects boxes in descending order of score, and drops those that overlap a selected box.
///
/// `boxes` has shape `[..., count, 4]` and `scores` has `[..., count]`. Their leading axes are broadcast. For a single
/// set of boxes, the result holds the kept indices, as `int64[kept]`. Otherwise it holds their coordinates in `scores`,
/// as `int64[kept, rank]`.
DODIFF_API Variable non_max_suppression(const Input& boxes, const Input& scores,
                                        const SuppressionOptions& options = {});

}  // namespace dodiff
