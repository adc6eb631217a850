#include "dodiff/eigen.hpp"

#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("Eigen sees a tensor's own elements") {
  const Tensor tensor({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK(as_matrix<float>(tensor)(1, 0) == 4);
  as_matrix<float>(tensor)(0, 2) = 9;
  CHECK(as_vector<float>(tensor)(2) == 9);
  CHECK(as_vector<float>(tensor).data() == tensor.data<float>());
  CHECK_THROWS_WITH(as_matrix<float>(tensor.reshaped({6})), says("float32[6] does not have rank 2"));
  CHECK_THROWS_AS(as_matrix<double>(tensor), Error);
}

TEST_CASE("an Eigen view keeps its tensor alive, and assigning to it writes the elements") {
  const Tensor target = Tensor::zeros(float64, {2});
  auto view = as_vector<double>(target);
  const auto ones = as_vector<double>(Tensor::full(float64, {2}, 1));
  const Tensor other = Tensor::full(float64, {2}, 5);
  CHECK(!target.is_unique());
  view = ones;
  view += as_vector<double>(other);
  CHECK(target.to_vector<double>() == std::vector<double>{6, 6});
}

TEST_CASE("a tensor borrows Eigen's elements") {
  RowMajorMatrix<double> rows{{1, 2, 3}, {4, 5, 6}};
  Eigen::MatrixXd columns = rows;
  Eigen::Vector2d vector(7, 8);
  CHECK(borrow(rows).data<double>() == rows.data());
  CHECK(borrow(rows).shape() == Sizes{2, 3});
  CHECK(identical(borrow(vector), Tensor({2}, std::vector<double>{7, 8})));
  CHECK(identical(borrow_transposed(columns), Tensor({3, 2}, std::vector<double>{1, 4, 2, 5, 3, 6})));
  CHECK(identical(to_tensor(columns), borrow(rows)));
  CHECK(identical(to_tensor(columns.row(1).array() + 1), Tensor({3}, std::vector<double>{5, 6, 7})));

  auto left = rows.leftCols(2);
  auto top = columns.topRows(1);
  CHECK_THROWS_WITH(borrow(left), says("gaps"));
  CHECK_THROWS_WITH(borrow_transposed(top), says("gaps"));
}

}  // namespace
}  // namespace dodiff::testing
