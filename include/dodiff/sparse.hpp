#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "dodiff/compiler.h"
#include "dodiff/grad.hpp"

/// @file
/// @ingroup derivatives
/// Sparse Jacobians and Hessians, and their sparsity patterns.
///
/// A matrix has one row for each element of `ys` and one column for each element of `xs`. Elements count in row-major
/// order, one variable after another. These variables must be floating-point, and must have static shapes.

namespace dodiff {

/// An argument that is one variable or a list of variables.
struct OneOrMore {
  /// Holds one variable.
  OneOrMore(const Variable& one) : variables(1, one) {}
  /// Holds a list.
  OneOrMore(Variables list) : variables(std::move(list)) {}
  /// Holds a list in braces.
  OneOrMore(std::initializer_list<Variable> list) : variables(list) {}
  /// The variables.
  Variables variables;
};

/// The entries of a matrix that can be non-zero, in compressed sparse column (CSC) form. Copies share the arrays.
struct SparsityPattern {
  /// The number of rows.
  std::int64_t rows = 0;
  /// The number of columns.
  std::int64_t columns = 0;
  /// `int32[columns + 1]`. Column j has the entries from `column_starts[j]` up to `column_starts[j + 1]`.
  Tensor column_starts = Tensor::zeros(int32, {1});
  /// `int32[nonzeros()]`, the row of each entry. The rows of a column are in increasing order.
  Tensor row_indices = Tensor::zeros(int32, {0});

  /// Returns the number of entries.
  std::int64_t nonzeros() const { return row_indices.element_count(); }
  /// Returns the column of each entry as a new `int32[nonzeros()]`, for a library that takes coordinates (triplets).
  DODIFF_API Tensor column_indices() const;
  /// Returns whether the pattern has this entry.
  DODIFF_API bool contains(std::int64_t row, std::int64_t column) const;
};

/// A sparse Jacobian or Hessian.
struct SparseDerivative {
  /// The entries that can be non-zero.
  SparsityPattern pattern{};
  /// The values of those entries, as a vector in the pattern's order. It has the element type of `xs`, or one that
  /// holds all of their types. It is an ordinary variable, so you can compile, save and differentiate it.
  Variable values{};
  /// The number of colours, which is the number of derivative products that compute the values.
  std::int64_t colors = 0;
};

/// Selects the part of a Hessian to compute.
enum class HessianPart : std::uint8_t {
  whole,  ///< The whole matrix.
  lower,  ///< The entries on and below the diagonal.
  upper,  ///< The entries on and above the diagonal.
};

/// Returns the entries of the Jacobian that can be non-zero for any values of the placeholders, parameters and state.
/// It adds nothing to the graph.
DODIFF_API SparsityPattern jacobian_sparsity(const OneOrMore& ys, const OneOrMore& xs);
/// Returns the entries that can be non-zero in the Hessian of any weighted sum of the elements of `ys`. It adds nothing
/// to the graph.
DODIFF_API SparsityPattern hessian_sparsity(const OneOrMore& ys, const OneOrMore& xs,
                                            HessianPart part = HessianPart::whole);

/// Returns the Jacobian of `ys` with respect to `xs`. By default it uses forward mode, reverse mode or both, whichever
/// needs the fewest colours.
DODIFF_API SparseDerivative sparse_jacobian(const OneOrMore& ys, const OneOrMore& xs,
                                            JacobianMode mode = JacobianMode::automatic);
/// Returns the Hessian of the sum of all elements of `ys` with respect to `xs`.
DODIFF_API SparseDerivative sparse_hessian(const OneOrMore& ys, const OneOrMore& xs,
                                           HessianPart part = HessianPart::whole);
/// Returns the Hessian of a Lagrangian, which is the sum of `ys` times `multipliers`. Each y needs a multiplier that
/// has its element type, broadcasts to its shape, and does not depend on `xs`.
DODIFF_API SparseDerivative sparse_hessian(const OneOrMore& ys, const OneOrMore& xs, const OneOrMore& multipliers,
                                           HessianPart part = HessianPart::whole);

/// Returns the matrix as a variable of shape `[rows, columns]`, with zeros outside the pattern.
DODIFF_API Variable to_dense(const SparseDerivative& matrix);

}  // namespace dodiff
