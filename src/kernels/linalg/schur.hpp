#pragma once

#include "kernels/linalg/eigen_panels.hpp"
// After the header that configures Eigen.
#include <complex>
#include <vector>

namespace dodiff::kernels {

using Complex = std::complex<double>;

// A square, column-major matrix.
struct ComplexMatrix {
  explicit ComplexMatrix(const Dense& real) : size(real.rows()), elements(real.data(), real.data() + real.size()) {}
  Complex& operator()(Eigen::Index row, Eigen::Index column) {
    return elements[static_cast<std::size_t>((column * size) + row)];
  }

  Eigen::Index size;
  std::vector<Complex> elements;
};

// The Schur decomposition U T U^H of a real matrix, where T is upper triangular. U is kept as a real orthogonal matrix
// and a few complex rotations, so most of the work is real, and real eigenvalues have no imaginary part at all.
class Schur {
 public:
  // The matrix is finite, not empty, and scaled so that its largest element is near 1.
  Schur(const MatrixSlot& slot, Dense a);

  ComplexMatrix& triangle() { return triangle_; }
  // Exchanges the eigenvalues at `index` and `index + 1`, which must differ.
  void swap_eigenvalues(Eigen::Index index);

  // U^H x U, and the real part of U x U^H.
  ComplexMatrix into_basis(const Dense& x) const;
  Dense out_of_basis(ComplexMatrix x) const;

 private:
  // The unitary matrix whose first column is (x, y), in the rows and columns `index` and `index + 1`.
  struct Rotation {
    Eigen::Index index;
    Complex x;
    Complex y;
    // Replaces m with G^H m G.
    void apply(ComplexMatrix& m) const;
  };

  // Makes a 2 x 2 block of the diagonal triangular, given its eigenvalues and the eigenvector (x, y) of the first.
  void triangularize(Eigen::Index index, Complex x, Complex y, Complex first, Complex second);

  const MatrixSlot& slot_;
  Dense basis_;
  ComplexMatrix triangle_;
  std::vector<Rotation> rotations_;
};

}  // namespace dodiff::kernels
