#pragma once

#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Linear algebra: factorisations, solvers and determinants.
///
/// Each op works on the matrices in the last two axes, `[..., m, n]`, and broadcasts the leading axes. In shapes, k is
/// `min(m, n)`. A right-hand side of rank 1 is a vector. Factorisations are computed in float64 for every
/// floating-point type. A NaN in a matrix is not an error: it propagates to that matrix's results.
/// linalg_status.hpp has variants that return a status instead of throwing.

namespace dodiff {

/// Returns the lower triangular L for which `L L^T = (a + a^T) / 2`. It is an error if that matrix is not positive
/// definite.
DODIFF_API Variable cholesky(const Input& a);

/// The result of lu().
struct Lu {
  /// The lower triangular factor, of shape `[..., m, k]`, with ones on its diagonal.
  Variable lower;
  /// The upper triangular factor, of shape `[..., k, n]`.
  Variable upper;
  /// The row order, as `int64[..., m]`. Row i of `matmul(lower, upper)` is row `permutation[i]` of the input.
  Variable permutation;
};
/// Computes the LU factorisation with partial pivoting. The matrix may be singular.
DODIFF_API Lu lu(const Input& a);

/// The result of qr().
struct Qr {
  /// The factor with orthonormal columns. Its shape is `[..., m, k]`, or `[..., m, m]` with QrOptions::full.
  Variable q;
  /// The upper triangular factor, with the same signs as LAPACK gives.
  Variable r;
};

/// Options for qr().
struct QrOptions {
  /// Extends `q` to a square matrix.
  bool full = false;
};

/// Computes the QR factorisation. Its derivative is an error unless the first k columns of `a` are linearly
/// independent.
///
/// The extra columns that `full` adds, here and in svd(), are not unique. They have a gradient only for a function that
/// depends on nothing but the space they span. jvp() gives the tangent that rotates them the least.
DODIFF_API Qr qr(const Input& a, const QrOptions& options = {});

/// The result of svd().
struct Svd {
  /// The left singular vectors, of shape `[..., m, k]`, or `[..., m, m]` with SvdOptions::full. The largest element of
  /// each column is positive.
  Variable u;
  /// The singular values in descending order, of shape `[..., k]`.
  Variable s;
  /// The right singular vectors as rows, of shape `[..., k, n]`, or `[..., n, n]` with SvdOptions::full.
  Variable vt;
};

/// Options for svd().
struct SvdOptions {
  /// Extends `u` and `vt` to square matrices.
  bool full = false;
};

/// Computes the singular value decomposition `a = u diag(s) vt`. At repeated or zero singular values, derivatives
/// behave as they do for repeated eigenvalues in eigh().
DODIFF_API Svd svd(const Input& a, const SvdOptions& options = {});
/// Returns only the singular values.
DODIFF_API Variable svdvals(const Input& a);

/// The result of eigh().
struct Eigh {
  /// The eigenvalues in ascending order, of shape `[..., n]`.
  Variable values;
  /// The eigenvectors, as orthonormal columns. The largest element of each column is positive.
  Variable vectors;
};
/// Computes the eigenvalues and eigenvectors of `(a + a^T) / 2`.
///
/// The eigenvectors of a repeated eigenvalue are not unique, so a derivative that needs their derivative is an error.
/// symmetric_sqrt() and the related functions can be differentiated at repeated eigenvalues.
DODIFF_API Eigh eigh(const Input& a);
/// Returns only the eigenvalues of eigh().
DODIFF_API Variable eigvalsh(const Input& a);

/// Computes the matrix square root of `(a + a^T) / 2`.
///
/// Every `symmetric_` function applies a scalar function to the eigenvalues of that matrix. An eigenvalue outside the
/// function's domain is an error. Derivatives up to order 6 are correct even at repeated eigenvalues.
DODIFF_API Variable symmetric_sqrt(const Input& a);
/// Computes the matrix inverse of symmetric_sqrt().
DODIFF_API Variable symmetric_rsqrt(const Input& a);
/// Raises `(a + a^T) / 2` to a real power. See symmetric_sqrt().
DODIFF_API Variable symmetric_power(const Input& a, Real exponent);
/// Computes the matrix exponential of `(a + a^T) / 2`. See symmetric_sqrt().
DODIFF_API Variable symmetric_exp(const Input& a);
/// Computes the matrix logarithm of `(a + a^T) / 2`. See symmetric_sqrt().
DODIFF_API Variable symmetric_log(const Input& a);

/// Computes the exponential of a square matrix, by scaling and squaring. It has derivatives up to order 8.
DODIFF_API Variable expm(const Input& a);
/// Computes the principal square root of a square matrix, whose eigenvalues have no negative real part. It is an error
/// if that root is not real or does not exist: if `a` has a negative eigenvalue, or a defective zero one. A singular
/// matrix may have a root, but its derivative is an error.
DODIFF_API Variable sqrtm(const Input& a);

/// Solves `a x = b` for x. A singular matrix is an error.
DODIFF_API Variable solve(const Input& a, const Input& b);
/// Returns the inverse of `a`. A singular matrix is an error.
DODIFF_API Variable inverse(const Input& a);

/// Options for triangular_solve().
struct TriangularOptions {
  /// Reads the lower triangle of `a` if true, and the upper triangle if false.
  bool lower = true;
  /// Solves `a^T x = b` instead.
  bool transpose = false;
  /// Assumes that the diagonal is all ones, and does not read it.
  bool unit_diagonal = false;
};
/// Solves `a x = b` for x, where `a` is triangular. A singular matrix is an error.
DODIFF_API Variable triangular_solve(const Input& a, const Input& b, const TriangularOptions& options = {});
/// Solves `L L^T x = b` for x, where L is the factor `lower` from cholesky(). A singular matrix is an error.
DODIFF_API Variable cholesky_solve(const Input& lower, const Input& b);

/// Returns the pseudo-inverse. Singular values up to `cutoff` times the largest one are treated as 0. The default
/// cutoff is `max(m, n)` times the type's machine epsilon. Derivatives assume that the rank stays constant.
DODIFF_API Variable pinv(const Input& a, std::optional<double> cutoff = {});

/// Options for lstsq().
struct LstsqOptions {
  /// Ridge regularisation: adds `l2` times the squared norm of x to the objective.
  double l2 = 0;
  /// The relative size up to which singular values are treated as 0. See pinv().
  std::optional<double> cutoff{};
};
/// Returns the least-squares solution of `a x = b`. If there are several, it returns the one with the smallest norm.
DODIFF_API Variable lstsq(const Input& a, const Input& b, const LstsqOptions& options = {});

/// Returns the determinant. Its derivatives of every order are correct even for singular matrices.
DODIFF_API Variable det(const Input& a);

/// The result of slogdet().
struct Slogdet {
  /// The sign of the determinant: -1, 0 or 1.
  Variable sign;
  /// The logarithm of the determinant's absolute value.
  Variable log_abs;
};
/// Returns the determinant as a sign and a logarithm, which avoids overflow.
DODIFF_API Slogdet slogdet(const Input& a);
/// Computes `log(det(a))`. The result is -inf if the determinant is 0, and NaN if it is negative.
DODIFF_API Variable logdet(const Input& a);

}  // namespace dodiff
