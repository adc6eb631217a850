#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"
#include "dodiff/ops/sorting.hpp"

/// @file
/// @ingroup ops
/// Pooling over 1 to 3 spatial axes.
///
/// The input has shape `[batch, channels, *spatial]`, or `[batch, *spatial, channels]` with the option `channels_last`.

namespace dodiff {

/// Selects how pool() reduces a window.
enum class PoolType : std::uint8_t {
  max,    ///< The maximum. It ignores padding and propagates NaN. In a tie, the first cell gets the gradient.
  avg,    ///< The mean. It never counts the cells that PoolOptions::ceil adds beyond the padding.
  pnorm,  ///< The p-norm, `sum(abs(x)^p)^(1/p)`. Its derivative is 0 for a window of zeros.
};

/// Options for pool(), max_pool() and avg_pool(). In a list, a single value applies to every spatial axis.
struct PoolOptions {
  /// The distance between neighbouring windows.
  Integers strides = 1;
  /// The distance between the cells of one window.
  Integers dilations = 1;
  /// The padding: first the amount before each spatial axis, then the amount after each. With one value for each axis,
  /// both ends get that amount.
  Integers pads = 0;
  /// Pads so that each axis has `ceil(size / stride)` outputs, and ignores `pads` and `ceil`. If the padding is odd,
  /// the extra cell goes at the end.
  bool same = false;
  /// Rounds the output size up. This adds a last, partial window, if that window starts before the input ends.
  bool ceil = false;
  /// Includes the padding in the count that an average divides by.
  bool count_pads = false;
  /// The exponent for PoolType::pnorm. It may be any positive number.
  double p = 2;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Reduces each window to one value. `kernel` has one size for each spatial axis. Max pooling also accepts integers of
/// up to 32 bits.
///
/// A window that contains only padding gives -inf for `max`, NaN for `avg` (0 with `count_pads`), and 0 for `pnorm`.
DODIFF_API Variable pool(const Input& x, PoolType type, const Integers& kernel, const PoolOptions& options = {});
/// Returns the maximum of each window, as in `max_pool(x, {2, 2}, {.strides = 2})`. See pool().
DODIFF_API Variable max_pool(const Input& x, const Integers& kernel, const PoolOptions& options = {});
/// Returns the mean of each window. See pool().
DODIFF_API Variable avg_pool(const Input& x, const Integers& kernel, const PoolOptions& options = {});

/// Returns the result of max_pool() and the index of each maximum. An index refers to the flattened spatial axes of one
/// channel. It is -1 for a window that contains only padding.
DODIFF_API Picked max_pool_with_indices(const Input& x, const Integers& kernel, const PoolOptions& options = {});

/// Options for max_unpool().
struct MaxUnpoolOptions {
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Writes `values` at `indices` into zeros with the spatial sizes `shape`. If an index is repeated, the last value is
/// kept.
DODIFF_API Variable max_unpool(const Input& values, const Input& indices, const Integers& shape,
                               const MaxUnpoolOptions& options = {});

/// Options for global_avg_pool() and global_max_pool().
struct GlobalPoolOptions {
  /// Keeps the spatial axes in the result, with size 1.
  bool keep_dims = false;
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Returns the mean over all spatial axes, with shape `[batch, channels]`. Any number of spatial axes is allowed.
DODIFF_API Variable global_avg_pool(const Input& x, const GlobalPoolOptions& options = {});
/// Returns the maximum over all spatial axes, with shape `[batch, channels]`. Any number of spatial axes is allowed.
DODIFF_API Variable global_max_pool(const Input& x, const GlobalPoolOptions& options = {});

/// Options for adaptive_avg_pool() and adaptive_max_pool().
struct AdaptivePoolOptions {
  /// Uses the layout `[batch, *spatial, channels]` instead of `[batch, channels, *spatial]`.
  bool channels_last = false;
};

/// Averages windows so that the result has the spatial sizes `shape`. Along an axis with n outputs, window i starts at
/// `floor(i * size / n)` and ends before `ceil((i + 1) * size / n)`.
DODIFF_API Variable adaptive_avg_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options = {});
/// Returns the maximum of each window, with the same windows as adaptive_avg_pool().
DODIFF_API Variable adaptive_max_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options = {});

}  // namespace dodiff
