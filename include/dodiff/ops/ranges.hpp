#pragma once

#include <optional>

#include "dodiff/graph.hpp"

// Ops that make evenly spaced numbers, grids and masks. Bounds are plain numbers, or scalars of the type `dtype`.
namespace dodiff {

/// start, start + step, ... up to `stop`, which is left out.
Variable range(const Graph& graph, DType dtype, const Operand& start, const Operand& stop, const Operand& step = 1);
/// `count` reals from `start` to `stop`, both included.
Variable linspace(const Graph& graph, DType dtype, const Operand& start, const Operand& stop, const Integers& count);

struct MeshgridOptions {
  /// Swaps the first two axes, as NumPy's "xy" indexing does.
  bool cartesian = false;
};

/// For n vectors, n tensors of rank n, of which number i repeats vector i along every axis but i.
Variables meshgrid(const Variables& vectors, const MeshgridOptions& options = {},
                   SourceLocation where = SourceLocation::current());

/// Adds a last axis of `size`, by default the greatest length, whose first `lengths` positions are 1 and the rest 0.
Variable sequence_mask(const Input& lengths, const std::optional<Integers>& size = {}, DType dtype = boolean);

/// The number of x's axes, as an int64 scalar.
Variable rank_of(const Input& x);
/// Whether x has a type other than bool, as a bool scalar.
Variable is_numeric(const Input& x);

}  // namespace dodiff
