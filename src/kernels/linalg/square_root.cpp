// In the Schur basis the root is triangular, and both it and its derivative follow by back substitution.
#include "kernels/linalg/square_root.hpp"

#include <cmath>

#include "base/message.hpp"
#include "kernels/linalg/schur.hpp"
#include "kernels/linalg/workspace.hpp"

namespace dodiff::kernels {
namespace {

// Divides a matrix by scale_for() its largest element, and returns that.
double rescale(Dense& a) {
  const double scale = scale_for(a.cwiseAbs().maxCoeff());
  a *= 1 / scale;
  return scale;
}

// How far rounding may move an eigenvalue, relative to the matrix's norm.
double eigenvalue_rounding(DType dtype) {
  return dtype == float64 ? 256 * std::numeric_limits<double>::epsilon() : 16.0 * std::numeric_limits<float>::epsilon();
}

// target[i] -= factor * source[i]. It is spelled out, because the product of std::complex is not vectorised.
void subtract_multiple(Complex* target, const Complex* source, Complex factor, Eigen::Index count) {
  for (Eigen::Index i = 0; i < count; ++i) {
    target[i] -= Complex((factor.real() * source[i].real()) - (factor.imag() * source[i].imag()),
                         (factor.real() * source[i].imag()) + (factor.imag() * source[i].real()));
  }
}

// Refuses negative eigenvalues, except for those within `noise` of zero, which become zero. It moves all that are so
// near zero to the end. Between others, a zero for their 0 / 0 would give a root that is not the principal one.
void prepare_eigenvalues(const MatrixSlot& slot, Schur& schur, double noise, double scale) {
  ComplexMatrix& t = schur.triangle();
  for (Eigen::Index i = t.size - 1, end = t.size - 1; i >= 0; --i) {
    const Complex value = t(i, i);
    if (std::abs(value) <= noise) {
      if (value.real() < 0) t(i, i) = 0;
      for (Eigen::Index k = i; k < end; ++k) schur.swap_eigenvalues(k);
      --end;
    } else if (value.real() < 0 && std::abs(value.imag()) <= noise) {
      fail(ErrorKind::numerical, "{} has the negative eigenvalue {}, so it has no real principal square root",
           slot.describe(), value.real() * scale);
    }
  }
}

void replace_with_root(const MatrixSlot& slot, ComplexMatrix& t, double noise) {
  for (Eigen::Index j = 0; j < t.size; ++j) {
    t(j, j) = std::sqrt(t(j, j));
    for (Eigen::Index i = j - 1; i >= 0; --i) {
      const Complex divisor = t(i, i) + t(j, j);
      const double size = std::abs(t(i, j));
      const bool is_noise = size <= noise && size >= std::abs(divisor) * std::sqrt(noise);
      if (!is_noise && divisor == 0.0)
        fail(ErrorKind::numerical, "{} has a defective zero eigenvalue, so it has no principal square root",
             slot.describe());
      t(i, j) = is_noise ? 0 : t(i, j) / divisor;
      subtract_multiple(&t(0, j), &t(0, i), t(i, j), i);
    }
  }
}

Dense principal_root(const MatrixSlot& slot, Dense a, double rounding) {
  double scale = rescale(a);
  // An even power of two has an exact root.
  if (std::ilogb(scale) % 2 != 0) {
    a *= 2;
    scale /= 2;
  }
  const double norm = a.norm();
  const double noise = rounding * norm;
  Schur schur(slot, a);
  prepare_eigenvalues(slot, schur, noise, scale);
  replace_with_root(slot, schur.triangle(), noise);
  Dense root = schur.out_of_basis(schur.triangle());

  // Rounding splits a defective eigenvalue, so that it passes the checks. The root is then huge and inaccurate.
  constexpr double kMostResidual = 1e-10;
  subtract_product(slot, root, root, a);
  if (!(a.norm() <= (kMostResidual * norm) + (noise * static_cast<double>(a.rows())))) {
    fail(ErrorKind::numerical, "{} is too close to a matrix that has no real principal square root", slot.describe());
  }
  root *= std::sqrt(scale);
  return root;
}

Dense solve_sylvester(const MatrixSlot& slot, Dense x, const Dense& c, double rounding) {
  const double scale = rescale(x);
  const double noise = rounding * x.norm();
  Schur schur(slot, std::move(x));
  ComplexMatrix& t = schur.triangle();
  ComplexMatrix z = schur.into_basis(c);
  for (Eigen::Index j = 0; j < t.size; ++j) {
    for (Eigen::Index k = 0; k < j; ++k) subtract_multiple(&z(0, j), &z(0, k), t(k, j), t.size);
    for (Eigen::Index i = t.size - 1; i >= 0; --i) {
      if (z(i, j) == 0.0) continue;
      const Complex divisor = t(i, i) + t(j, j);
      if (std::abs(divisor) <= noise)
        fail(ErrorKind::numerical, "{} is singular, so its square root has no derivative", slot.describe());
      z(i, j) /= divisor;
      subtract_multiple(&z(0, j), &t(0, i), z(i, j), i);
    }
  }
  Dense solution = schur.out_of_basis(std::move(z));
  solution *= 1 / scale;
  return solution;
}

constexpr double kSchurCost = 60;

}  // namespace

Kernel sqrtm(const Matrices& matrices) {
  return for_each_matrix(
      matrices, kSchurCost, [rounding = eigenvalue_rounding(matrices.dtype)](const MatrixSlot& slot) {
        const Dense a = read_matrix(slot);
        write_matrix(slot, 0, a.allFinite() ? principal_root(slot, a, rounding) : not_numbers(a.rows(), a.cols()));
      });
}

Kernel sqrtm_bp(const Matrices& matrices) {
  return for_each_matrix(
      matrices, kSchurCost, [rounding = eigenvalue_rounding(matrices.dtype)](const MatrixSlot& slot) {
        const Dense x = read_matrix(slot);
        const Dense c = read_matrix(slot, 1);
        // A zero gradient stays zero, whatever the matrix holds.
        if ((c.array() == 0).all()) {
          write_matrix(slot, 0, c);
        } else {
          write_matrix(slot, 0,
                       x.allFinite() ? solve_sylvester(slot, x, c, rounding) : not_numbers(x.rows(), x.cols()));
        }
      });
}

}  // namespace dodiff::kernels
