#pragma once

#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that create filled tensors.

namespace dodiff {

/// Creates a tensor filled with `value`.
Variable full(const Graph& graph, DType dtype, const Integers& shape, Scalar value);
/// Creates a tensor with the type and shape of `x`, filled with `value`. It does not read the elements of `x`.
Variable full_like(const Input& x, Scalar value);
/// Creates zeros with the type and shape of `x`. It does not read the elements of `x`.
Variable zeros_like(const Input& x);
/// Creates ones with the type and shape of `x`. It does not read the elements of `x`.
Variable ones_like(const Input& x);
/// Returns the integers from 0 to `count - 1`, as int64.
Variable arange(const Graph& graph, const Integers& count);

}  // namespace dodiff
