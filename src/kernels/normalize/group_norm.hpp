#pragma once

#include <cstdint>

#include "kernels/normalize/layer_norm.hpp"

namespace dodiff::kernels {

// x is [batch, channels, positions], and not empty; the scale and the bias are [channels].
struct GroupNorm {
  // Each group of each sample as a row.
  LayerNorm groups;
  std::int64_t channels;
  std::int64_t positions;
};

// From (x, scale, bias).
Kernel group_norm(const GroupNorm& problem);
// From (x, scale, gradient): x's gradient, and each sample's share [batch, channels] of the scale's and the bias's.
Kernel group_norm_bp(const GroupNorm& problem);

}  // namespace dodiff::kernels
