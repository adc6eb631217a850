#pragma once

#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that create evenly spaced numbers, grids and masks. Bounds are plain numbers, or scalar variables of type
/// `dtype`.

namespace dodiff {

/// Returns `start`, `start + step`, and so on, up to but not including `stop`.
DODIFF_API Variable range(const Graph& graph, DType dtype, const Operand& start, const Operand& stop,
                          const Operand& step = 1);
/// Returns `count` evenly spaced floating-point numbers from `start` to `stop`, including both.
DODIFF_API Variable linspace(const Graph& graph, DType dtype, const Operand& start, const Operand& stop,
                             const Integers& count);

/// Options for meshgrid().
struct MeshgridOptions {
  /// Swaps the first two axes, like NumPy's "xy" indexing.
  bool cartesian = false;
};

/// Turns n vectors into n coordinate grids of rank n. Grid i holds vector i along axis i, repeated along all other
/// axes.
DODIFF_API Variables meshgrid(const Variables& vectors, const MeshgridOptions& options = {},
                              SourceLocation where = SourceLocation::current());

/// Turns each length into a mask along a new last axis. The first `length` positions are 1, and the rest are 0. `size`
/// is the size of that axis, and defaults to the largest length.
DODIFF_API Variable sequence_mask(const Input& lengths, const std::optional<Integers>& size = {},
                                  DType dtype = boolean);

/// Returns the number of axes of `x`, as an int64 scalar.
DODIFF_API Variable rank_of(const Input& x);
/// Returns a bool scalar that is true if the element type of `x` is not bool.
DODIFF_API Variable is_numeric(const Input& x);

}  // namespace dodiff
