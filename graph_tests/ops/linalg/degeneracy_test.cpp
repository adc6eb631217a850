#include <cmath>

#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

Variable outer(const Variable& a, const Variable& b) { return matmul(a, b, {.transpose_b = true}); }

// A parameter with these eigenvalues and random eigenvectors, so that equal values differ by rounding.
Variable with_eigenvalues(const std::vector<double>& values, DType dtype = float64) {
  const Graph graph;
  const Variable q = qr(graph.constant(drawn({std::ssize(values), std::ssize(values)}, 3))).q;
  return Graph().parameter("a", eval(cast(outer(q * graph.constant(reals(values)), q), dtype)));
}

Variable direction_for(const Variable& x) { return x.graph().constant(drawn(x.shape().sizes(), 5).cast(x.dtype())); }

}  // namespace

TEST_CASE("a derivative that needs the vectors of equal eigenvalues is an error", "[degeneracy]") {
  const DType dtype = GENERATE(float64, float32, bfloat16);
  const Variable a = GENERATE(true, false) ? with_eigenvalues({1, 1, 1}, dtype) : with_eigenvalues({1, 1, 3}, dtype);
  const auto [values, vectors] = eigh(a);
  const Variable direction = direction_for(a);
  const auto inside = [&](const Variables& in) { return Variables{eigh(in[0]).vectors}; };
  const Variable from_block = checkpoint(inside, {a})[0];
  for (const Variable& y :
       {outer(vectors * sqrt(values), vectors), outer(vectors * log(values), vectors),
        outer(vectors * exp(eigvalsh(a)), vectors), outer(from_block * values, from_block), vectors}) {
    CHECK_THROWS_WITH(eval(grad(y, a, direction)), says("equal eigenvalues") && says("symmetric_sqrt"));
    CHECK_THROWS_WITH(compile({}, {grad(y, a, direction)})(), says("equal eigenvalues"));
    CHECK_THROWS_WITH(eval(jvp({y}, {a}, {direction})), says("equal eigenvalues"));
  }
  const Variable y = sum(log(eigvalsh(a)));
  CHECK_THROWS_WITH(eval(hessian(y, a)), says("equal eigenvalues"));
  CHECK_THROWS_WITH(eval(jvp({grad(y, a)}, {a}, {direction})), says("equal eigenvalues"));
  CHECK_THROWS_WITH(eval(jvp(jvp({y}, {a}, {direction}), {a}, {direction})), says("equal eigenvalues"));
}

TEST_CASE("a derivative that does not need those vectors is right", "[degeneracy]") {
  const Variable a = with_eigenvalues({1, 1, 3});
  const auto [values, vectors] = eigh(a);
  const Variable top = slice(vectors, 2, 3, 1);
  const Variable pair = slice(vectors, 0, 2, 1);
  const Variable kept = where(arange(a.graph(), 3) > 1, values, 0);
  for (const Variable& y : {sum(log(values)), top, outer(top * slice(values, 2, 3), top), outer(pair, pair),
                            outer(vectors * kept, vectors), sum(square(svdvals(a)))}) {
    CHECK(check_gradients(y, {a}));
  }
  CHECK(holds(norm2(hessian(sum(values), a)), {0}));
  CHECK(same(jvp({sum(values)}, {a}, {direction_for(a)})[0], trace(direction_for(a))));
  CHECK(same(jvp({outer(vectors * values, vectors)}, {a}, {a})[0], a));
}

TEST_CASE("equal and zero singular values are handled as equal eigenvalues are", "[degeneracy]") {
  const Variable equal_values = with_eigenvalues({2, 2, 5});
  const Variable column = Graph().constant(drawn({4, 1}));
  const Variable low_rank = Graph().parameter("a", eval(outer(column, slice(column, 0, 2))));
  for (const Variable& a : {equal_values, low_rank}) {
    const auto [u, s, vt] = svd(a);
    const Variable y = matmul(u * s, vt);
    CHECK_THROWS_WITH(eval(grad(y, a, direction_for(a))), says("equal or zero singular values"));
    CHECK_THROWS_WITH(eval(jvp({y}, {a}, {direction_for(a)})), says("equal or zero singular values"));
    CHECK_THROWS_WITH(eval(hessian(square(svdvals(a)), a)), says("equal or zero singular values"));
    CHECK(check_gradients(matmul(slice(u, 0, 1, 1) * slice(s, 0, 1), slice(vt, 0, 1, 0)), {a}));
    CHECK(same(grad(square(s), a), 2 * a));
  }
  const auto [q, r] = qr(low_rank);
  CHECK_THROWS_WITH(eval(grad(matmul(q, r), low_rank)), says("not independent"));
  CHECK_THROWS_WITH(eval(jvp({r}, {low_rank}, {direction_for(low_rank)})), says("not independent"));

  const Variable tall = Graph().parameter("tall", drawn({4, 2}));
  const Variable scaled = tall * tall.graph().constant(reals({1, 1e-30}));
  CHECK(same(grad(matmul(qr(scaled).q, qr(scaled).r), scaled), ones_like(scaled)));
  CHECK_THROWS_WITH(eval(grad(select(qr(tall, {.full = true}).q, 1, 3), tall)), says("not unique"));
}

TEST_CASE("functions of a symmetric matrix are smooth at equal eigenvalues", "[degeneracy]") {
  const Variable a =
      with_eigenvalues(GENERATE(values<std::vector<double>>({{4, 4, 4}, {1, 1 + 1e-9, 3}, {0.5, 0.6, 9}})));
  const Variable root = symmetric_sqrt(a);
  const Variable symmetric = (a + transpose(a)) / 2;
  const Variable direction = direction_for(a);
  // Each pair is one function, so all their derivatives agree.
  for (auto [y, expected] : {std::pair{matmul(root, root), symmetric},
                             {symmetric_exp(symmetric_log(a)), symmetric},
                             {matmul(symmetric_rsqrt(a), symmetric_rsqrt(a)), inverse(symmetric)},
                             {symmetric_power(-a, -1), -inverse(symmetric)},
                             {symmetric_power(a - 4, 2), matmul(symmetric - 4, symmetric - 4)},
                             {trace(symmetric_log(a)), logdet(symmetric)}}) {
    for (int order = 0; order <= 3; ++order) {
      CAPTURE(y.node().op().name, order);
      CHECK(same(y, expected, 1e-9));
      y = grad(y * direction, a);
      expected = grad(expected * direction, a);
    }
  }
}

TEST_CASE("functions of a symmetric matrix refuse eigenvalues outside their domain", "[degeneracy]") {
  CHECK_THROWS_WITH(eval(symmetric_sqrt(with_eigenvalues({-1, 2}))), says("not positive semidefinite"));
  CHECK_THROWS_WITH(eval(symmetric_log(with_eigenvalues({-1, 2}))), says("not positive definite"));
  const Variable singular = with_eigenvalues({0, 0, 4});
  CHECK(same(symmetric_sqrt(singular), singular / 2, 1e-7));
  const Variable zero = with_eigenvalues({0, 0});
  CHECK_THROWS_WITH(eval(grad(symmetric_sqrt(zero), zero)), says("singular"));
  CHECK(holds(grad(symmetric_exp(zero), zero), {1, 1, 1, 1}));
}

}  // namespace dodiff::testing
