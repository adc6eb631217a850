#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"
#include "dodiff/ops/sorting.hpp"

// Pooling of [batch, channels, spatial...] or [batch, spatial..., channels], over 1 to 3 spatial axes.
namespace dodiff {

enum class PoolType : std::uint8_t {
  max,    ///< Padding never wins, a NaN always does, and the first of tied cells takes the gradient.
  avg,    ///< The overhang of `ceil` is never counted.
  pnorm,  ///< (sum of abs(x)^p)^(1/p), whose derivative is 0 at a window of zeros.
};

/// In a list, one value stands for every spatial axis.
struct PoolOptions {
  Integers strides = 1;
  Integers dilations = 1;
  /// All the starts and then all the ends, or one value an axis for both.
  Integers pads = 0;
  /// Pads for ceil(size / stride) outputs, with the odd pad at the end, whatever `pads` and `ceil` say.
  bool same = false;
  /// Adds a last, partial window, if it starts before the input ends.
  bool ceil = false;
  /// Whether an average divides by the padding too.
  bool count_pads = false;
  /// The exponent of pnorm: any positive number.
  double p = 2;
  bool channels_last = false;
};

/// Reduces each window. `kernel` has a size for each spatial axis: `max_pool(x, {2, 2}, {.strides = 2})`.
/// A maximum also takes integers of up to 32 bits.
/// A window that holds only padding reduces no elements: -inf for max, NaN for avg (0 with `count_pads`), 0 for pnorm.
Variable pool(const Input& x, PoolType type, const Integers& kernel, const PoolOptions& options = {});
Variable max_pool(const Input& x, const Integers& kernel, const PoolOptions& options = {});
Variable avg_pool(const Input& x, const Integers& kernel, const PoolOptions& options = {});

/// max_pool, and each maximum's place among the flattened spatial axes of its own channel, or -1 for a window of
/// padding alone.
Picked max_pool_with_indices(const Input& x, const Integers& kernel, const PoolOptions& options = {});

struct MaxUnpoolOptions {
  bool channels_last = false;
};

/// Zeros of the spatial sizes `shape`, with the values at their indices. Of those with one index, the last wins.
Variable max_unpool(const Input& values, const Input& indices, const Integers& shape,
                    const MaxUnpoolOptions& options = {});

struct GlobalPoolOptions {
  /// Leaves the spatial axes in the result, with size 1.
  bool keep_dims = false;
  bool channels_last = false;
};

/// Reduces all the spatial axes, of which there may be any number, to [batch, channels].
Variable global_avg_pool(const Input& x, const GlobalPoolOptions& options = {});
Variable global_max_pool(const Input& x, const GlobalPoolOptions& options = {});

struct AdaptivePoolOptions {
  bool channels_last = false;
};

/// Pools to the spatial sizes `shape`: window i of n covers from floor(i size / n) up to ceil((i + 1) size / n).
Variable adaptive_avg_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options = {});
Variable adaptive_max_pool(const Input& x, const Integers& shape, const AdaptivePoolOptions& options = {});

}  // namespace dodiff
