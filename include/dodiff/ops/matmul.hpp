#pragma once

#include "dodiff/graph.hpp"

namespace dodiff {

/// Which operands have their last two axes swapped first. A vector is never transposed.
struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// NumPy's matmul: [..., M, K] times [..., K, N], whose leading axes are broadcast. A vector stands for a row on the
/// left and for a column on the right, and the result lacks that axis. Integers wrap.
Variable matmul(const Input& a, const Input& b, const MatmulOptions& options = {});

}  // namespace dodiff
