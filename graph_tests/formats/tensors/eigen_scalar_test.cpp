// Variable as the scalar type of Eigen's matrices and quaternions.
#include <sstream>

#include "dodiff/dodiff.hpp"
#include "dodiff/eigen.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

template <class T>
std::vector<T> rigid_body(const Eigen::Matrix<T, 3, 3>& m) {
  using Vector = Eigen::Matrix<T, 3, 1>;
  const Eigen::Matrix3d inertia = Eigen::Vector3d(1, 2, 3).asDiagonal();
  const Vector a = m.col(0);
  Vector b = Vector::Zero();
  b += 2 * m.row(1).transpose() - Vector(0, 1, m(2, 2)) / 4.0 + Eigen::Vector3d::UnitX();
  const Eigen::Quaternion<T> q = Eigen::Quaternion<T>(1, a.x(), a.y(), a.z()).normalized();
  const Eigen::Quaternion<T> turn = q.inverse() * Eigen::Quaternion<T>(Eigen::AngleAxis<T>(b[0], Vector::UnitZ()));
  const Eigen::Matrix<T, 3, 3> mixed = (m + Eigen::Matrix<T, 3, 3>::Identity()).inverse() * inertia;
  const Vector c = turn * a.cross(inertia * b).normalized() + q.toRotationMatrix() * mixed.transpose() * b;
  const T form = a.transpose() * m * b;
  return {c[0],
          c[1],
          c[2],
          form,
          a.dot(b),
          b.norm(),
          m.determinant(),
          m.maxCoeff(),
          a.cwiseAbs().sum(),
          a.array().sin().prod(),
          m.trace() + a.transpose() * b};
}

}  // namespace

TEST_CASE("templated Eigen code gives on variables what it gives on double", "[eigen]") {
  const Tensor values = drawn({3, 3}, 1);
  const Variable m = Graph().parameter("m", values);
  const Variable results = stack(rigid_body(to_matrix<3, 3>(m)));
  const std::vector<double> wanted = rigid_body<double>(as_matrix<double>(values));
  const std::vector<double> got = eval(results).to_vector<double>();
  for (std::size_t i = 0; i < wanted.size(); ++i) CHECK(got[i] == Approx(wanted[i]).epsilon(1e-13));
  CHECK(check_gradients(results, {m}).passed);
}

TEST_CASE("larger matrices of variables multiply and invert", "[eigen]") {
  const Tensor values = drawn({8, 8}, 2);
  const Variable x = Graph().constant(values);
  const Eigen::Matrix<Variable, 8, 8> m = to_matrix<8, 8>(x);
  const Eigen::Matrix<Variable, 8, 8> inverted = m.inverse();
  const Eigen::Matrix<Variable, 8, 1> unit = inverted * m.col(1);
  CHECK(eval(norm2(to_variable(unit - Eigen::Matrix<double, 8, 1>::Unit(1)))).item<double>() < 1e-12);
  CHECK(identical(eval(m.determinant()), eval(det(x))));
  const Eigen::Matrix<Variable, 8, 8> twice = Eigen::Matrix<Variable, 8, 8>::Identity() * 2;
  CHECK(twice.determinant().value().item<double>() == Approx(256));
}

TEST_CASE("a matrix of variables converts to one variable and back", "[eigen]") {
  const Variable x = Graph().constant("x", reals({1, 2, 3, 4, 5, 6}).reshaped({2, 3}));
  const Eigen::Matrix<Variable, 2, 3> m = to_matrix<2, 3>(x);
  CHECK(eval(m(1, 0)).item<double>() == 4);
  CHECK(identical(eval(to_variable(m.transpose())), eval(transpose(x))));
  CHECK(identical(eval(to_variable(to_matrix<3>(x[0]))), reals({1, 2, 3})));
  CHECK_THROWS_WITH((to_matrix<3, 2>(x)), says("does not have the shape [3, 2]"));

  Eigen::Matrix<Variable, 3, 1> zero(x[0][0] * 0, 0, 0);
  zero.normalize();
  CHECK(identical(eval(to_variable(zero)), reals({0, 0, 0})));
  std::ostringstream text;
  text << Eigen::Matrix<Variable, 1, 2>(1, 2);
  CHECK(text.str() == "1 2");
}

}  // namespace dodiff::testing
