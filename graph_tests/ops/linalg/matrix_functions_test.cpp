#include <cmath>
#include <limits>

#include "ops/support/both_ways.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

Variable matrix_of(const Graph& graph, const std::vector<double>& elements, DType dtype = float64) {
  const auto size = static_cast<std::int64_t>(std::sqrt(elements.size()));
  return stored(graph, dtype, {size, size}, elements);
}

// Each element agrees relative to its own size.
Verdict has_digits(const Variable& x, const std::vector<double>& expected, double tolerance) {
  const Variable exact = matrix_of(x.graph(), expected);
  return comes_to(where(equal(exact, 0), x, x / exact - 1), std::vector<double>(expected.size()), tolerance);
}

Variable drawn_matrices(const Graph& graph, const Sizes& shape, std::uint64_t seed) {
  return stored(graph, Tensor::uniform(float64, shape, seed, -1, 1));
}

TEST_CASE("expm keeps its digits for tiny, large, stiff and far from normal matrices", "[linalg][expm]") {
  const Graph graph;
  CHECK(has_digits(expm(matrix_of(graph, {0, 1e-200, -1e-30, 0})), {1, 1e-200, -1e-30, 1}, 1e-15));
  CHECK(has_digits(expm(matrix_of(graph, {-600, 0, 0, 600})), {std::exp(-600), 0, 0, std::exp(600)}, 1e-12));
  CHECK(
      has_digits(expm(matrix_of(graph, {1, 1e12, 0, -1})), {std::exp(1), 1e12 * std::sinh(1), 0, std::exp(-1)}, 1e-14));
  CHECK(has_digits(expm(matrix_of(graph, {-1e10, 0, 1e10, -1})), {0, 0, std::exp(-1) / (1 - 1e-10), std::exp(-1)},
                   1e-14));
  CHECK(comes_to(expm(matrix_of(graph, {0, 100, -100, 0})),
                 {std::cos(100), std::sin(100), -std::sin(100), std::cos(100)}, 1e-13));
  const Variable a = 3 * drawn_matrices(graph, {3, 9, 9}, 1);
  CHECK(same(expm(a + move_axis(a, 1, 2)) * 1e-6, symmetric_exp(2 * a) * 1e-6, 1e-11));
  CHECK(eval(expm(stored(graph, Tensor::zeros(float32, {0, 2, 2})))).element_count() == 0);
  CHECK_THROWS_WITH(expm(drawn_matrices(graph, {2, 3}, 1)), says("must be square"));
}

TEST_CASE("a matrix's exponential does not depend on the rest of its batch", "[linalg][expm]") {
  const Graph graph;
  const Variable a = drawn_matrices(graph, {1, 3, 3}, 2);
  const Variable batch = concatenate({a, a * 1e5, a * std::numeric_limits<double>::quiet_NaN()});
  const Variable first = slice(expm(batch), 0, 1);
  CHECK(same(first, expm(a), 0));
  CHECK(comes_to(all(is_finite(grad(sum(first), batch))), {1}));
}

TEST_CASE("expm has the right derivatives at zero, and under a huge gradient", "[linalg][expm]") {
  const Graph graph;
  const Variable a = drawn_matrices(graph, {3, 3}, 3);
  const Variable t = stored(graph, Tensor::scalar(0.0));
  const Variable weights = drawn_matrices(graph, {3, 3}, 4);
  Variable derivative = sum(weights * expm(t * a));
  Variable power = a;
  for (int order = 1; order <= 3; ++order, power = matmul(power, a)) {
    derivative = grad(derivative, t);
    CHECK(same(derivative, sum(weights * power), 1e-14));
  }
  CHECK(same(grad(1e100 * sum(weights * expm(a)), a) * 1e-100, grad(sum(weights * expm(a)), a), 1e-14));
}

TEST_CASE("sqrtm finds the principal root of general matrices", "[linalg][sqrtm]") {
  const Graph graph;
  for (const std::int64_t size : {1, 2, 3, 7, 40}) {
    CAPTURE(size);
    // Its eigenvalues are mostly complex, and all in the right half-plane.
    const Variable root =
        drawn_matrices(graph, {4, size, size}, 5) + (std::sqrt(size) + 0.5) * eye(graph, float64, size);
    CHECK(same(sqrtm(matmul(root, root)), root, 1e-12));
    CHECK(same(grad(sum(sin(sqrtm(matmul(root, root)))), root), cos(root), 1e-11));
  }
  // Plain QR steps cycle on a permutation.
  const Variable cycle = matrix_of(graph, {0, 1, 0, 0, 0, 1, 1, 0, 0});
  CHECK(same(3 * sqrtm(cycle), matrix_of(graph, {2, 2, -1, -1, 2, 2, 2, -1, 2}), 1e-14));
  CHECK(comes_to(sqrtm(matrix_of(graph, {4, 1, 0, 4})), {2, 0.25, 0, 2}));
  CHECK(has_digits(sqrtm(matrix_of(graph, {9e300, 0, 0, 1e280})), {3e150, 0, 0, 1e140}, 1e-15));
}

TEST_CASE("sqrtm takes singular matrices, and names the cause where there is no root", "[linalg][sqrtm]") {
  const Graph graph;
  CHECK(comes_to(sqrtm(matrix_of(graph, {0, 0, 0, 0})), {0, 0, 0, 0}));
  // A projection is its own root.
  const Variable projection = matrix_of(graph, {0, 1, 1, 0, 1, 1, 0, 0, 0});
  CHECK(same(sqrtm(projection), projection, 1e-14));
  const Variable thin = drawn_matrices(graph, {5, 8, 3}, 6);
  for (const DType dtype : {float64, float32}) {
    const Variable gram = cast(matmul(thin, thin, {.transpose_b = true}), dtype);
    CHECK(same(sqrtm(gram), symmetric_sqrt(gram), dtype == float64 ? 1e-6 : 2e-3));
  }
  CHECK_THROWS_WITH(eval(grad(sum(sqrtm(projection)), projection)),
                    says("singular, so its square root has no derivative"));
  CHECK_THROWS_WITH(eval(sqrtm(matrix_of(graph, {-4, 0, 0, -4}))), says("has the negative eigenvalue -4"));
  CHECK_THROWS_WITH(eval(sqrtm(matrix_of(graph, {0, 1, 0, 0}))), says("defective zero eigenvalue"));
  const Variable bases = drawn_matrices(graph, {50, 2, 2}, 7);
  for (const double eigenvalue : {0.0, -1.0}) {
    const Variable block = matrix_of(graph, {eigenvalue, 1, 0, eigenvalue});
    CHECK(comes_to(any(try_sqrtm(matmul(bases, matmul(block, inverse(bases)))).ok), {0}));
  }
}

}  // namespace
}  // namespace dodiff::testing
