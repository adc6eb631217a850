#include "dodiff/ops/linalg.hpp"

#include <cmath>
#include <numbers>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/op_table.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

Verdict is_orthonormal(const Variable& columns) {
  const Variable products = matmul(columns, columns, {.transpose_a = true});
  return same(products, eye(columns.graph(), float64, products.shape()));
}

TEST_CASE("factors multiply back to large matrices, of full and of low rank", "[linalg]") {
  const auto [rows, columns, rank] = GENERATE(table<std::int64_t, std::int64_t, std::int64_t>(
      {{70, 70, 70}, {90, 37, 37}, {33, 100, 33}, {64, 64, 3}, {50, 40, 0}}));
  CAPTURE(rows, columns, rank);
  const Graph graph;
  const Variable a =
      matmul(graph.constant(reals({2, rows, rank}, -1, 1)), graph.constant(reals({2, rank, columns}, -1, 1)));
  for (const bool full : {false, true}) {
    const auto [q, r] = qr(a, {.full = full});
    CHECK(same(matmul(q, r), a));
    CHECK(is_orthonormal(q));
    CHECK(is_orthonormal(svd(a, {.full = full}).u));
  }
  const auto [u, s, vt] = svd(a);
  CHECK(same(matmul(u * expand_dims(s, 1), vt), a));
  CHECK(same(svdvals(a), s));
  CHECK(same(matmul(matmul(a, pinv(a)), a), a, 1e-9));
  const auto [lower, upper, permutation] = lu(a);
  CHECK(same(matmul(lower, upper), apply_op("gather", {a, permutation}, {{"axis", 1}, {"batch_axes", 1}})));

  const Variable gram = matmul(a, a, {.transpose_b = true}) + eye(graph, float64, rows);
  const auto [values, vectors] = eigh(gram);
  CHECK(same(matmul(gram, vectors), vectors * expand_dims(values, 1)));
  CHECK(same(matmul(cholesky(gram), cholesky(gram), {.transpose_b = true}), gram));
  CHECK(same(logdet(gram), sum(log(eigvalsh(gram)), 1)));
  CHECK(same(matmul(gram, solve(gram, a)), a));
  CHECK(same(cholesky_solve(cholesky(gram), a), matmul(inverse(gram), a)));
}

TEST_CASE("singular values and eigenvalues of matrices with many equal ones", "[linalg]") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    const Graph graph;
    const auto size = static_cast<std::int64_t>(16 + seed % 30);
    const Variable draws = graph.constant(Tensor::uniform(float64, {size, size}, seed));
    const Variable a = cast(draws < (seed % 3 == 0 ? 0.95 : 1.5 / static_cast<double>(size)), float64) +
                       eye(graph, float64, size) * (seed % 2);
    const auto [u, s, vt] = svd(a);
    CHECK(same(matmul(u * s, vt), a));
    CHECK(same(svdvals(a), s));
    CHECK(is_orthonormal(u));
    const auto [values, vectors] = eigh(a);
    CHECK(same(matmul(vectors * values, vectors, {.transpose_b = true}), (a + transpose(a)) / 2));
  }
}

TEST_CASE("factors of graded, huge and tiny matrices", "[linalg]") {
  const std::int64_t size = GENERATE(1, 2, 7, 40);
  const double scale = GENERATE(1e-300, 1.0, 1e300);
  const Graph graph;
  for (const double slope : {-3.0, -0.7, 0.7, 3.0}) {
    CAPTURE(size, scale, slope);
    const Variable steps = cast(arange(graph, size), float64) * slope;
    const Variable grades = exp(steps - max(steps));
    const Variable draws = graph.constant(reals({size, size}));
    for (const Variable& a :
         {(draws + transpose(draws)) * grades * expand_dims(grades, 1), band_part(draws, 0, 1) * grades}) {
      const auto [u, s, vt] = svd(a * scale);
      CHECK(same(matmul(u * (s / scale), vt), a, 1e-13));
      const auto [values, vectors] = eigh(a * scale);
      CHECK(same(matmul(vectors * (values / scale), vectors, {.transpose_b = true}), (a + transpose(a)) / 2, 1e-13));
      const auto [q, r] = qr(a * scale);
      CHECK(same(matmul(q, r / scale), a, 1e-13));
    }
  }
}

TEST_CASE("triangular solves of many rows and columns, on each instruction set", "[linalg]") {
  const std::int64_t columns = GENERATE(1, 5, 131);
  const Tensor matrix = reals({75, 75}, -0.1, 0.1);
  const Tensor right = reals({75, columns});
  for_each_instruction_set([&] {
    const Graph graph;
    const Variable a = graph.constant(matrix.cast(float32)) + eye(graph, float32, 75);
    const Variable b = graph.constant(right.cast(float32));
    for (const auto& [lower, transpose] : {std::pair{true, true}, {true, false}, {false, true}, {false, false}}) {
      const Variable x = triangular_solve(a, b, {.lower = lower, .transpose = transpose});
      CHECK(same(matmul(lower ? tril(a) : triu(a), x, {.transpose_a = transpose}), b, 1e-5));
    }
  });
}

TEST_CASE("matrices that cannot be factorised or solved are errors", "[linalg]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {"batch", 2, 2});
  const Variable b = graph.constant(Tensor({2}, Reals{1, 2}));
  const Tensor second_is_singular({2, 2, 2}, Reals{2, 0, 0, 2, 1, 0, 0, 0});
  const auto run = [&](const Variable& y) { return compile({a}, {y})(second_is_singular); };
  CHECK_THROWS_WITH(run(cholesky(a)), says("matrix 1 of the batch is not positive definite"));
  CHECK_THROWS_WITH(run(solve(a, b)), says("singular"));
  CHECK_THROWS_WITH(run(inverse(a)), says("singular"));
  CHECK_THROWS_WITH(run(triangular_solve(a, b)), says("singular"));
  CHECK(close(run(logdet(a))[0], Tensor({2}, Reals{std::log(4), -kInfinity})));
  CHECK(close(run(lstsq(a, b))[0], Tensor({2, 2}, Reals{0.5, 1, 1, 0})));
  CHECK(close(run(grad(select(logdet(a), 0, 0), a))[0], Tensor({2, 2, 2}, Reals{0.5, 0, 0, 0.5, 0, 0, 0, 0})));

  const Variable wide = graph.placeholder("wide", float64, {2, 3});
  CHECK_THROWS_WITH(det(wide), says("must be square"));
  CHECK_THROWS_WITH(solve(wide, b), says("must be square"));
  CHECK_THROWS_WITH(qr(b), says("must be a matrix"));
  CHECK_THROWS_WITH(solve(a, transpose(wide)), says("differ in their rows"));
  CHECK_THROWS_WITH(svd(cast(wide, int32)), says("floating"));
  CHECK_THROWS_WITH(cross(wide, b), says("broadcast"));
  CHECK_THROWS_WITH(diag_part(wide), says("same axes twice"));
}

TEST_CASE("determinants of extreme, empty and singular matrices", "[linalg]") {
  const Graph graph;
  const Variable extreme = diag_embed(graph.constant(Tensor({4}, Reals{1e200, -1e200, 1e-200, 1e-200})));
  CHECK(holds(det(extreme), {-1}));
  CHECK(holds(slogdet(extreme).sign, {-1}));
  CHECK(holds(slogdet(eye(graph, float64, 4) * 1e200).log_abs, {800 * std::numbers::ln10}));
  CHECK(holds(det(eye(graph, float64, 0)), {1}));
  const Variable a = graph.parameter("a", Tensor({3, 3}, Reals{1, 2, 3, 4, 5, 6, 7, 8, 9}));
  CHECK(holds(grad(det(a), a), {-3, 6, -3, 6, -12, 6, -3, 6, -3}));

  // det(t I) is t^5, whose derivatives at 0 all vanish but the fifth.
  const Variable t = graph.parameter("t", Tensor::scalar(0.0));
  Variable y = det(t * eye(graph, float64, 5));
  for (int order = 1; order <= 6; ++order) {
    y = grad(y, t);
    CHECK(holds(y, {order == 5 ? 120.0 : 0.0}));
  }
}

TEST_CASE("gradients are finite where values are equal, and follow the span of a full basis", "[linalg]") {
  const Graph graph;
  const Variable a = graph.parameter("a", eval(2 * eye(graph, float64, 3)));
  CHECK(same(grad(square(eigh(a).values), a), 2 * a));
  CHECK(same(grad(svd(a).s, a), a / 2));
  const Svd parts = svd(a);
  CHECK(check_gradients(matmul(parts.u, parts.vt), {a}));
  CHECK(check_gradients(pinv(a), {a}, {}, {.order = 2}));

  const Variable tall = graph.parameter("tall", reals({5, 2}));
  for (const Variable& basis : {qr(tall, {.full = true}).q, svd(tall, {.full = true}).u}) {
    const Variable further = slice(basis, 2, 5, 1);
    CHECK(check_gradients(matmul(further, further, {.transpose_b = true}), {tall}, {}, {.order = 2}));
  }
}

TEST_CASE("the matrix functions pass their options on", "[linalg]") {
  const Graph graph;
  const Variable a = graph.constant(Tensor({2, 3}, Reals{1, 2, 3, 4, 5, 6}));
  CHECK(holds(diagonal(a, 1), {2, 6}));
  CHECK(holds(trace(a, -1), {4}));
  CHECK(holds(band_part(a, 0, 1), {1, 2, 0, 0, 5, 6}));
  CHECK(holds(set_diagonal(a, graph.constant(Tensor::scalar(9.0)), 1), {1, 9, 3, 4, 5, 9}));
  CHECK(holds(tri(graph, float64, {2, 3}, 1), {1, 1, 0, 1, 1, 1}));
  CHECK(holds(diag_part(diag(a)), {1, 2, 3, 4, 5, 6}));
  CHECK(holds(cross(select(a, 0, 0), select(a, 0, 1)), {-3, 6, -3}));
  const Variable scales = diag(graph.constant(Tensor({2}, Reals{4, 1})));
  CHECK(holds(pinv(scales, 0.5), {0.25, 0, 0, 0}));
  CHECK(holds(lstsq(scales, diagonal(scales), {.l2 = 4}), {0.8, 0.2}));
  CHECK(holds(triangular_solve(scales, diagonal(scales), {.unit_diagonal = true}), {4, 1}));
}

TEST_CASE("matrices of several panels are factorised and inverted", "[linalg]") {
  const Graph graph;
  const Variable a = graph.constant(reals({2, 150, 150}, -1, 1));
  const Variable definite = matmul(a, a, {.transpose_b = true}) + eye(graph, float64, 150);
  const Variable lower = cholesky(definite);
  CHECK(same(matmul(lower, lower, {.transpose_b = true}), definite));
  CHECK_THROWS_WITH(eval(cholesky(definite - 200 * diag(cast(equal(arange(graph, 150), 140), float64)))),
                    says("not positive definite"));
  const Variable small = 0.25 * a;
  CHECK(same(grad(det(small), small) / expand_dims(det(small), {1, 2}), transpose(inverse(small), {0, 2, 1}), 1e-8));
}

TEST_CASE("pinv agrees with the singular values, with or without full rank", "[linalg]") {
  const auto [rows, columns, rank] =
      GENERATE(table<std::int64_t, std::int64_t, std::int64_t>({{90, 37, 37}, {33, 100, 33}, {50, 40, 39}}));
  const Graph graph;
  const Variable b = matmul(graph.constant(reals({rows, rank}, -1, 1)), graph.constant(reals({rank, columns}, -1, 1)));
  const auto [u, s, vt] = svd(b);
  const Variable kept = where(arange(graph, s.shape()) < rank, 1 / s, 0);
  CHECK(same(pinv(b), transpose(matmul(u * kept, vt)), 1e-8));
}

TEST_CASE("a matrix that is masked out has no gradient, even if it is singular or not finite", "[linalg]") {
  const Graph graph;
  const double spoilt = GENERATE(0.0, kNaN);
  const Variable a = graph.constant(Tensor({2, 2, 2}, Reals{3, 1, 1, 2, spoilt, 0, 0, spoilt}));
  const Variable b = full(graph, float64, {2, 1}, 1);
  Variables results{lu(a).upper, qr(a).r, svd(a).u, svdvals(a), eigh(a).vectors, pinv(a), det(a), logdet(a)};
  if (std::isnan(spoilt)) results.insert(results.end(), {cholesky(a), inverse(a), solve(a, b), triangular_solve(a, b)});
  for (const Variable& result : results) {
    INFO(result.node().op().name);
    const Variable gradient = grad(square(select(result, 0, 0)), a);
    CHECK(holds(select(gradient, 0, 1), {0, 0, 0, 0}));
    // Second derivatives multiply by the matrix again, which follows IEEE.
    if (spoilt == 0) CHECK(holds(select(grad(square(select(gradient, 0, 0)), a), 0, 1), {0, 0, 0, 0}));
  }
}

}  // namespace
}  // namespace dodiff::testing
