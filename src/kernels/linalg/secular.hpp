#pragma once

#include <cstdint>

// The eigenvalues and eigenvectors of diag(d) + z z^T, which divide and conquer needs for each merge. The eigenvalues
// are the roots x of the secular equation 1 + sum(z[j]^2 / (d[j] - x)) = 0.
namespace dodiff::kernels {

struct Secular {
  std::int64_t size;
  // Whether d holds the squares of the poles. The first pole is then 0, and the roots are the squared singular values
  // of diag(poles) with z as its first row.
  bool squared;
  // They rise strictly.
  const double* poles;
  // z^2, of which none is 0.
  const double* weights;
  // Root i is the d of the pole origins[i], which is the nearest, plus offsets[i]. In that form, its distance from
  // every pole is accurate.
  double* origins;
  double* offsets;
};

// Some of the equation's terms, in any order.
struct SecularTerms {
  std::int64_t count;
  const double* poles;
  double* z;
};

struct SecularLoops {
  void (*find_root)(const Secular& equation, std::int64_t root);
  // Replaces z with the one, of the same signs, for which the computed roots are exact. That is Gu and Eisenstat's way
  // to make the vectors orthogonal however close the roots are.
  void (*fit_terms)(const Secular& equation, const SecularTerms& terms);
  // Computes a root's unit vector, in the order of the terms, which are all of them. It is the eigenvector or the right
  // singular vector, or else the left one.
  void (*write_vector)(const Secular& equation, std::int64_t root, const SecularTerms& terms, bool left,
                       double* vector);
  // Replaces `first` and `second` with the products of two rows and the eigenvector or right singular vector.
  void (*project)(const Secular& equation, std::int64_t root, const SecularTerms& terms, const double* first_row,
                  const double* second_row, double& first, double& second);
};

// Those of the instruction set in use.
SecularLoops secular_loops();

}  // namespace dodiff::kernels
