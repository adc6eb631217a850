#pragma once

#include <optional>

#include "dodiff/graph.hpp"

// Linear algebra on the matrices in the last two axes, [..., m, n], whose leading axes are broadcast. k is min(m, n).
// Factorisations are computed in float64 whatever the floating type. A right-hand side of rank 1 is a vector.
// A NaN in a matrix spreads to its results, and is no error.
namespace dodiff {

/// The lower triangular L with L L^T = (a + a^T) / 2. It is an error unless that is positive definite.
Variable cholesky(const Input& a);

struct Lu {
  /// [..., m, k], with ones on its diagonal.
  Variable lower;
  /// [..., k, n].
  Variable upper;
  /// int64[..., m]: row i of lower times upper is row permutation[i] of a.
  Variable permutation;
};
/// With partial pivoting. A singular matrix is factorised too.
Lu lu(const Input& a);

struct Qr {
  /// [..., m, k] with orthonormal columns, or [..., m, m] if `full`.
  Variable q;
  /// Upper triangular, with LAPACK's signs.
  Variable r;
};

struct QrOptions {
  /// Completes q to a square matrix.
  bool full = false;
};

/// A derivative is an error unless the first k columns are independent. The further columns of a full basis, here and
/// in svd, are not unique: they have a gradient only for a function of their span, and `jvp` turns them least.
Qr qr(const Input& a, const QrOptions& options = {});

struct Svd {
  /// [..., m, k], or [..., m, m] if `full`. The largest element of each column is positive.
  Variable u;
  /// [..., k], in falling order.
  Variable s;
  /// [..., k, n], or [..., n, n] if `full`.
  Variable vt;
};

struct SvdOptions {
  /// Completes u and vt to square matrices.
  bool full = false;
};

/// a = u diag(s) vt. At equal or zero singular values, derivatives are as in eigh.
Svd svd(const Input& a, const SvdOptions& options = {});
/// The singular values alone.
Variable svdvals(const Input& a);

struct Eigh {
  /// [..., n], in rising order.
  Variable values;
  /// Orthonormal columns, in each of which the largest element is positive.
  Variable vectors;
};
/// The eigenvalues and eigenvectors of (a + a^T) / 2. The vectors of equal eigenvalues are not unique, so a derivative
/// that needs theirs is an error. The symmetric_ functions below are smooth there.
Eigh eigh(const Input& a);
/// The eigenvalues alone.
Variable eigvalsh(const Input& a);

/// Functions of (a + a^T) / 2, which apply to its eigenvalues. Derivatives up to order 6 are right where eigenvalues
/// are equal too. An eigenvalue outside the function's domain is an error.
Variable symmetric_sqrt(const Input& a);
/// The inverse of symmetric_sqrt.
Variable symmetric_rsqrt(const Input& a);
Variable symmetric_power(const Input& a, Real exponent);
Variable symmetric_exp(const Input& a);
Variable symmetric_log(const Input& a);

/// The x with a x = b. A singular matrix is an error, here and in the next three.
Variable solve(const Input& a, const Input& b);
Variable inverse(const Input& a);

struct TriangularOptions {
  /// Which triangle of `a` is read.
  bool lower = true;
  /// Solves a^T x = b.
  bool transpose = false;
  /// Takes the diagonal to be ones, without reading it.
  bool unit_diagonal = false;
};
/// The x with a x = b, for a triangular a.
Variable triangular_solve(const Input& a, const Input& b, const TriangularOptions& options = {});
/// The x with L L^T x = b, given cholesky's L.
Variable cholesky_solve(const Input& lower, const Input& b);

/// The pseudo-inverse. Singular values up to `cutoff` times the greatest count as 0; by default it is max(m, n) times
/// the type's epsilon. Derivatives take the rank to be constant.
Variable pinv(const Input& a, std::optional<double> cutoff = {});

struct LstsqOptions {
  /// Adds this times the squared norm of x to what is minimised.
  double l2 = 0;
  /// As in pinv.
  std::optional<double> cutoff{};
};
/// The x of least norm among those that minimise the norm of a x - b.
Variable lstsq(const Input& a, const Input& b, const LstsqOptions& options = {});

/// Its derivatives of every order are right at singular matrices too.
Variable det(const Input& a);

struct Slogdet {
  /// -1, 0 or 1.
  Variable sign;
  Variable log_abs;
};
/// The determinant as a sign and a logarithm, which do not overflow.
Slogdet slogdet(const Input& a);
/// log(det(a)): -inf where that is 0, and NaN where it is negative.
Variable logdet(const Input& a);

}  // namespace dodiff
