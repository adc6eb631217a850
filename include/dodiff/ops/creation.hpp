#pragma once

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that create filled tensors.

namespace dodiff {

/// Creates a tensor filled with `value`.
DODIFF_API Variable full(const Graph& graph, DType dtype, const Integers& shape, Scalar value);
/// Creates a tensor with the type and shape of `x`, filled with `value`. It does not read the elements of `x`.
DODIFF_API Variable full_like(const Input& x, Scalar value);
/// Creates zeros with the type and shape of `x`. It does not read the elements of `x`.
DODIFF_API Variable zeros_like(const Input& x);
/// Creates ones with the type and shape of `x`. It does not read the elements of `x`.
DODIFF_API Variable ones_like(const Input& x);
/// Returns the integers from 0 to `count - 1`, as int64.
DODIFF_API Variable arange(const Graph& graph, const Integers& count);

}  // namespace dodiff
