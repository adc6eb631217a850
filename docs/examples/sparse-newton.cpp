// Solves the Bratu problem, u'' + exp(u) = 0 with u = 0 at both ends, by Newton's method with a sparse Jacobian.
#include <Eigen/SparseCholesky>
#include <cmath>
#include <cstdio>
#include <dodiff/dodiff.hpp>
#include <dodiff/eigen.hpp>
#include <dodiff/eigen_sparse.hpp>
#include <numbers>

namespace dd = dodiff;

int main() {
  constexpr int n = 9999;
  constexpr double spacing = 1.0 / (n + 1);
  const dd::Graph g;
  auto u = g.placeholder("u", dd::float64, {n});
  auto padded = pad(u, {1, 1});
  auto residual = 2 * u - slice(padded, 0, n) - slice(padded, 2, n + 2) - spacing * spacing * exp(u);
  auto jacobian = dd::sparse_jacobian(residual, u);  // tridiagonal, so 3 colours
  auto linearize = dd::compile({u}, {residual, jacobian.values});

  const dd::Tensor guess = dd::Tensor::zeros(dd::float64, {n});
  Eigen::SimplicialLDLT<Eigen::SparseMatrix<double>> solver;
  for (int iteration = 0; iteration < 5; ++iteration) {
    auto results = linearize(guess);
    solver.compute(dd::as_sparse_matrix<double>(jacobian.pattern, results[1]));
    dd::as_vector<double>(guess) -= solver.solve(dd::as_vector<double>(results[0]));
  }

  // The exact solution has the value 2 log cosh(t / 4) in the middle, where t = sqrt(2) cosh(t / 4).
  double t = 1;
  for (int iteration = 0; iteration < 50; ++iteration) t = std::numbers::sqrt2 * std::cosh(t / 4);
  const double exact = 2 * std::log(std::cosh(t / 4));
  const double middle = guess.data<double>()[n / 2];
  std::printf("u(1/2) = %.8f, exactly %.8f\n", middle, exact);
  return std::abs(middle - exact) < 1e-8 && jacobian.colors == 3 ? 0 : 1;
}
