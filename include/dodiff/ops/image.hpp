#pragma once

#include <cstdint>
#include <limits>

#include "dodiff/graph.hpp"

// Colours, crops and boxes. `axis` holds the three channels of a colour.
namespace dodiff {

/// Hue and saturation run from 0 to 1, and the value has the colours' own scale. Grey has hue 0.
Variable rgb_to_hsv(const Input& x, Integer axis = -1);
Variable hsv_to_rgb(const Input& x, Integer axis = -1);
/// With the matrices that TensorFlow uses.
Variable rgb_to_yiq(const Input& x, Integer axis = -1);
Variable yiq_to_rgb(const Input& x, Integer axis = -1);
Variable rgb_to_yuv(const Input& x, Integer axis = -1);
Variable yuv_to_rgb(const Input& x, Integer axis = -1);

/// Turns the hue by `delta` of a whole turn.
Variable adjust_hue(const Input& x, const Operand& delta, Integer axis = -1);
/// Multiplies the saturation, which stays from 0 to 1.
Variable adjust_saturation(const Input& x, const Operand& factor, Integer axis = -1);
/// Multiplies the distances from each channel's mean. An image is the last three axes, of which `axis` holds any
/// number of channels.
Variable adjust_contrast(const Input& x, const Operand& factor, Integer axis = -1);

/// A box of the sizes `shape`, one for each of x's last axes, at a place drawn afresh on each run. Unless `shape`
/// covers it, x's first axis is the batch, and each sample gets its own place. Axes in between, such as channels, share
/// it. So `{height, width}` crops [batch, channels, ...], and `{channels, height, width}` crops one image or a batch.
Variable random_crop(const Input& x, const Integers& shape);

struct SuppressionOptions {
  /// The most boxes to keep of each set: a number, or an integer variable with one element.
  Integers limit = std::numeric_limits<std::int32_t>::max();
  /// A box is dropped if its intersection over union with one that was kept is above this.
  Operand iou_threshold = 0.5;
  /// A box is dropped unless its score is above this.
  Operand score_threshold = -std::numeric_limits<double>::infinity();
  /// A box is its centre and its two sizes, rather than two opposite corners.
  bool centers = false;
};

/// Keeps `boxes` [..., count, 4] in falling order of their `scores` [..., count], whose leading axes are broadcast.
/// It gives int64[kept] for one set of boxes, and else places in the scores, as int64[kept, rank].
Variable non_max_suppression(const Input& boxes, const Input& scores, const SuppressionOptions& options = {});

}  // namespace dodiff
