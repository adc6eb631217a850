#pragma once

#include "dodiff/ops/resize.hpp"
#include "kernels/resample/resize.hpp"
#include "ops/support/arguments.hpp"

namespace dodiff::ops {

inline constexpr Choice<Interpolation, 9> kInterpolation{
    "mode", {"nearest", "linear", "cubic", "mitchell", "lanczos3", "lanczos5", "gaussian", "area", "adaptive"}};

// What the attributes of resize or resize_bp ask for.
kernels::Filter filter_of(const OpContext& op);

}  // namespace dodiff::ops
