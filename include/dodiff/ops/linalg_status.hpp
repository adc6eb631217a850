#pragma once

#include "dodiff/compiler.h"
#include "dodiff/ops/linalg.hpp"

/// @file
/// @ingroup ops
/// Factorisations and solves that return a status for each matrix instead of throwing.
///
/// A matrix fails if the plain function would throw for it, or if it or one of its results is not finite. The results
/// of a failed matrix are harmless stand-ins: solutions are zero, factors and functions of the matrix are the identity,
/// and eigenvalues and singular values are 1. They are constants, so no derivative of any order reaches a failed
/// matrix, and no NaN reaches a parameter that it shares with others. Use the status in where() or cond() to choose
/// what a failure means.

namespace dodiff {

/// The result of a `try_` function.
template <class Value>
struct Attempt {
  /// What the plain function returns, with stand-ins for the matrices that failed.
  Value value;
  /// Whether each matrix succeeded. It is a bool with the leading axes of the result, so a scalar for a single matrix.
  Variable ok;
};

/// Computes cholesky(). A matrix fails unless it is positive definite.
DODIFF_API Attempt<Variable> try_cholesky(const Input& a);
/// Computes lu(). A matrix fails if a pivot is zero, because its factors then have no derivative.
DODIFF_API Attempt<Lu> try_lu(const Input& a);
/// Computes qr(). A matrix fails if its first k columns are not independent, because its factors then have no
/// derivative.
DODIFF_API Attempt<Qr> try_qr(const Input& a, const QrOptions& options = {});
/// Computes svd(). A matrix fails if the iteration does not converge.
DODIFF_API Attempt<Svd> try_svd(const Input& a, const SvdOptions& options = {});
/// Computes eigh(). A matrix fails if the iteration does not converge.
DODIFF_API Attempt<Eigh> try_eigh(const Input& a);

/// Computes solve(). A singular matrix fails.
DODIFF_API Attempt<Variable> try_solve(const Input& a, const Input& b);
/// Computes inverse(). A singular matrix fails.
DODIFF_API Attempt<Variable> try_inverse(const Input& a);
/// Computes triangular_solve(). A singular matrix fails.
DODIFF_API Attempt<Variable> try_triangular_solve(const Input& a, const Input& b,
                                                  const TriangularOptions& options = {});
/// Computes cholesky_solve(). A singular factor fails.
DODIFF_API Attempt<Variable> try_cholesky_solve(const Input& lower, const Input& b);

/// Computes sqrtm(). A matrix fails unless it has a real principal square root.
DODIFF_API Attempt<Variable> try_sqrtm(const Input& a);
/// Computes symmetric_power(), which is symmetric_sqrt() for the exponent 0.5 and symmetric_rsqrt() for -0.5. A matrix
/// fails if an eigenvalue is outside the power's domain.
DODIFF_API Attempt<Variable> try_symmetric_power(const Input& a, Real exponent);
/// Computes symmetric_log(). A matrix fails unless it is positive definite.
DODIFF_API Attempt<Variable> try_symmetric_log(const Input& a);

}  // namespace dodiff
