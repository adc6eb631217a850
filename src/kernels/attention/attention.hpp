#pragma once

#include <cstdint>
#include <optional>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"

namespace dodiff::kernels {

// Attention on float32 or float64, where no size is 0. Outputs are row-major, and have every batch axis.
struct Attention {
  DType dtype;
  Sizes batch;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t features;
  std::int64_t values;
  double scale;
  bool causal;
  // With `causal`, query i sees keys 0 to i + earlier_keys. It is never negative.
  std::int64_t earlier_keys;
  // Each input's strides for the batch axes and its own two, 0 where it is broadcast.
  std::vector<Sizes> strides;
  // bool or `dtype`, if the last input is a mask.
  std::optional<DType> mask;
};

// From (query, key, value).
Kernel attention(const Attention& problem);
// The gradients of those three, from (query, key, value, gradient). The weights are computed again.
Kernel attention_bp(const Attention& problem);

}  // namespace dodiff::kernels
