#include "dodiff/eigen_sparse.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("Eigen maps a sparse Jacobian without a copy", "[eigen][sparse]") {
  const Graph g;
  const Variable x = g.parameter("x", reals({2, 3, 5}));
  const SparseDerivative jacobian = sparse_jacobian(slice(x, 0, 2) * slice(x, 1, 3), x);
  const Tensor values = eval(jacobian.values);
  const auto matrix = as_sparse_matrix<double>(jacobian.pattern, values);
  CHECK(matrix.valuePtr() == values.data<double>());
  CHECK(matrix.innerIndexPtr() == jacobian.pattern.row_indices.data<std::int32_t>());
  CHECK(matrix.rows() == 2);
  CHECK(matrix.cols() == 3);
  CHECK(matrix.coeff(0, 1) == 2);
  CHECK(matrix.coeff(1, 0) == 0);

  const auto of_temporaries = as_sparse_matrix<double>(sparse_jacobian(x * x, x).pattern, reals({7, 8, 9}));
  CHECK(of_temporaries.coeff(2, 2) == 9);
  CHECK_THROWS_WITH(as_sparse_matrix<double>(jacobian.pattern, reals({1})), says("has 4 entries"));
  CHECK_THROWS_AS(as_sparse_matrix<float>(jacobian.pattern, values), Error);
}

}  // namespace dodiff::testing
