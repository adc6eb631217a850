// In the basis of eigenvectors, element (i, j) of the derivative along E1 ... Ek is a sum over every order of the
// directions and every path i, a, b, ..., j of E1[i, a] E2[a, b] ... times the divided difference of the path's
// eigenvalues. Divided differences are smooth where eigenvalues meet.
#include "kernels/linalg/symmetric_function.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/message.hpp"
#include "kernels/linalg/eigen_panels.hpp"
#include "kernels/linalg/spectrum.hpp"

namespace dodiff::kernels {
namespace {

// Rounding can make a zero eigenvalue slightly negative, so that is taken as 0.
void require_domain(const MatrixSlot& slot, const ScalarFunction& function, double epsilon, Eigen::VectorXd& values) {
  if (function.kind == ScalarFunction::Kind::exp) return;
  const bool is_power = function.kind == ScalarFunction::Kind::power;
  if (is_power && function.exponent == std::floor(function.exponent)) {
    if (function.exponent < 0 && (values.array() == 0).any())
      fail(ErrorKind::numerical, "{} is singular", slot.describe());
  } else if (is_power && function.exponent > 0) {
    constexpr double kUnits = 16;
    if (values[0] < -kUnits * epsilon * values.cwiseAbs().maxCoeff()) {
      fail(ErrorKind::numerical, "{} is not positive semidefinite: it has the eigenvalue {}", slot.describe(),
           values[0]);
    }
    values = values.cwiseMax(0.0);
  } else if (values[0] <= 0) {
    fail(ErrorKind::numerical, "{} is not positive definite: it has the eigenvalue {}", slot.describe(), values[0]);
  }
}

// The sum over every order of the directions, for one path.
double weight_of(const std::vector<Dense>& directions, const std::array<Eigen::Index, kMostPoints>& path) {
  std::array<std::size_t, kMostPoints> order{};
  std::iota(order.begin(), order.end(), 0);
  const std::span<std::size_t> used = std::span(order).first(directions.size());
  double total = 0;
  for (bool more = true; more; more = std::ranges::next_permutation(used).found) {
    double term = 1;
    for (std::size_t step = 0; step < used.size(); ++step) term *= directions[used[step]](path[step], path[step + 1]);
    total += term;
  }
  return total;
}

Dense in_eigenbasis(const MatrixSlot& slot, const ScalarFunction& function, const Eigen::VectorXd& values,
                    const std::vector<Dense>& directions) {
  const std::size_t last = directions.size();
  Dense result = Dense::Zero(values.size(), values.size());
  std::array<Eigen::Index, kMostPoints> path{};
  std::array<double, kMostPoints> points{};
  for (std::size_t turned = 0; turned <= last;) {
    const double weight = path[0] >= path[last] ? weight_of(directions, path) : 0;
    if (weight != 0) {
      for (std::size_t step = 0; step <= last; ++step) points[step] = values[path[step]];
      const std::span<const double> used = std::span(points).first(last + 1);
      const double difference = divided_difference(function, used);
      if (!std::isfinite(difference) && function.kind == ScalarFunction::Kind::power &&
          std::ranges::count(used, 0.0) > 0) {
        fail(ErrorKind::numerical, "{} is singular, so its power {} has no derivative of order {}", slot.describe(),
             function.exponent, last);
      }
      result(path[0], path[last]) += weight * difference;
    }
    for (turned = 0; turned <= last && ++path[turned] == values.size(); ++turned) path[turned] = 0;
  }
  return result.selfadjointView<Eigen::Lower>();
}

}  // namespace

Kernel symmetric_function(const Matrices& matrices, ScalarFunction function, std::size_t directions) {
  const double epsilon =
      matrices.dtype == float64 ? std::numeric_limits<double>::epsilon() * 16 : std::numeric_limits<float>::epsilon();
  const double paths = 100 * std::pow(static_cast<double>(std::max<std::int64_t>(matrices.rows, 1)),
                                      static_cast<double>(directions) - 2);
  return with_workspace(matrices, 13 + paths, spectrum_memory(matrices.rows, true), [=](Workspace space) {
    const MatrixSlot& slot = space.slot();
    const Eigen::Index size = slot.rows();
    std::vector<Dense> along;
    for (std::size_t input = 1; input <= directions; ++input) {
      const Dense direction = read_matrix(slot, input);
      if ((direction.array() == 0).all()) {
        write_matrix(slot, 0, direction);
        return;
      }
      along.emplace_back(0.5 * direction + 0.5 * direction.transpose());
    }
    const Spectrum spectrum = spectrum_of(space, true);
    if (!spectrum.finite) {
      write_matrix(slot, 0, not_numbers(size, size));
      return;
    }
    Eigen::VectorXd values = Eigen::Map<Eigen::VectorXd>(spectrum.values.data, size);
    const Dense vectors = Eigen::Map<Dense>(spectrum.vectors.data, spectrum.vectors.stride, size).topRows(size);
    require_domain(slot, function, epsilon, values);
    const Dense transposed = vectors.transpose();
    for (Dense& direction : along) direction = block_product(slot, block_product(slot, transposed, direction), vectors);
    const Dense inner = in_eigenbasis(slot, function, values, along);
    const Dense result = block_product(slot, block_product(slot, vectors, inner), transposed);
    write_matrix(slot, 0, result.selfadjointView<Eigen::Lower>());
  });
}

}  // namespace dodiff::kernels
