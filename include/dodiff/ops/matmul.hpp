#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Matrix multiplication.

namespace dodiff {

/// Options for matmul(). A vector is never transposed.
struct MatmulOptions {
  /// Swaps the last two axes of `a` before multiplying.
  bool transpose_a = false;
  /// Swaps the last two axes of `b` before multiplying.
  bool transpose_b = false;
};

/// Multiplies matrices of shapes `[..., M, K]` and `[..., K, N]`, as NumPy does. The leading axes are broadcast. A
/// vector is treated as a row on the left and as a column on the right, and that extra axis is removed from the result.
/// Integers wrap around on overflow.
DODIFF_API Variable matmul(const Input& a, const Input& b, const MatmulOptions& options = {});

}  // namespace dodiff
