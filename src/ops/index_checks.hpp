#pragma once

#include "dodiff/op.hpp"

namespace dodiff::ops {

// A trait of built-in ops only: the kernel refuses indices that are out of range, so it is asked for even when every
// result is empty, and a plan keeps it although nothing reads an element of its result.
inline constexpr Trait kChecksIndices{1U << 15U};

}  // namespace dodiff::ops
