// The code of guides/numerical-code.md. It fails unless each template gives on variables what it gives on double.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <dodiff/eigen.hpp>
#include <iostream>
#include <vector>

namespace dd = dodiff;

namespace {

template <class T>
T path_length(const std::vector<T>& heights) {
  using std::hypot;
  const T step = T(1) / (heights.size() - 1);
  T length = 0;
  for (std::size_t i = 1; i < heights.size(); ++i) length += hypot(step, heights[i] - heights[i - 1]);
  return length;
}

template <class T>
Eigen::Vector3<T> spin_rate(const Eigen::Vector3<T>& spin) {
  const Eigen::Matrix3d inertia = Eigen::Vector3d(1, 2, 3).asDiagonal();
  return inertia.inverse() * (inertia * spin).cross(spin);
}

bool is_close(const dd::Tensor& got, double wanted) { return std::abs(got.item<double>() - wanted) < 1e-14; }

bool measures_a_path() {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float64, {3});
  const auto y = path_length<dd::Variable>({0, x[0], x[1], x[2], 1});
  const auto f = dd::compile({x}, {y, dd::grad(y, x)});
  const auto [length, gradient] = f(dd::Tensor({3}, {0.1, 0.5, 0.7}));
  std::cout << f.signature() << '\n' << length << '\n' << gradient << '\n';
  return is_close(length, path_length<double>({0, 0.1, 0.5, 0.7, 1}));
}

bool spins_a_body() {
  const dd::Graph g;
  const auto spin = g.placeholder("spin", dd::float64, {3});
  const auto rate = dd::to_variable(spin_rate(dd::to_matrix<3>(spin)));
  const auto slopes = dd::jacobian(rate, spin);  // float64[3, 3]
  std::cout << slopes << '\n';
  return is_close(dd::eval(rate[0], {{spin, dd::Tensor({3}, {1., 2., 3.})}}), spin_rate<double>({1, 2, 3})[0]);
}

}  // namespace

int main() { return measures_a_path() && spins_a_body() ? 0 : 1; }
