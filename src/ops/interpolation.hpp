#pragma once

#include "dodiff/ops/resize.hpp"
#include "ops/arguments.hpp"

namespace dodiff::ops {

inline constexpr Choice<Interpolation, 9> kInterpolation{
    "mode", {"nearest", "linear", "cubic", "mitchell", "lanczos3", "lanczos5", "gaussian", "area", "adaptive"}};

}  // namespace dodiff::ops
