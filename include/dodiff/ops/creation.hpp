#pragma once

#include "dodiff/graph.hpp"

namespace dodiff {

/// A tensor whose elements are all `value`.
Variable full(const Graph& graph, DType dtype, const Integers& shape, Scalar value);
/// These read only x's type and shape.
Variable full_like(const Input& x, Scalar value);
Variable zeros_like(const Input& x);
Variable ones_like(const Input& x);
/// 0, 1, ... count - 1, as int64.
Variable arange(const Graph& graph, const Integers& count);

}  // namespace dodiff
