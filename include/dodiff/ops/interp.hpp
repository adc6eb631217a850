#pragma once

#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Linear interpolation in a table.

namespace dodiff {

/// Options for interp().
struct InterpOptions {
  /// The result below the first knot. The default is the first value.
  std::optional<double> left{};
  /// The result above the last knot. The default is the last value.
  std::optional<double> right{};
  /// Repeats the table with this period, as for angles. The knots may then be in any order, and `left` and `right` are
  /// not used.
  std::optional<double> period{};
};

/// Evaluates at each element of `x` the piecewise linear function that has `values` at `knots`, like NumPy's `interp`.
///
/// `knots` and `values` are vectors of the same length, and it is an error if the knots decrease. A repeated knot makes
/// a jump, where the result is the later value. Gradients flow to all three arguments. At a knot they are those of the
/// segment to its right, and at the last knot those of the last segment.
DODIFF_API Variable interp(const Input& x, const Input& knots, const Input& values, const InterpOptions& options = {});

}  // namespace dodiff
