#include "dodiff/compile.hpp"
#include "dodiff/solvers.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/sparsity/checks.hpp"

// Problems that repeat one stage, as multiple shooting does.
namespace dodiff::testing {
namespace {

Variable pendulum_rates(const Variable& state) { return stack({select(state, 0, 1), -sin(select(state, 0, 0))}); }

void check_stages_stay_apart(const std::function<Variable(const Variable&)>& stage) {
  const Graph g;
  const Variable x = drawn(g, {2, 2});
  const Variable y = vmap([&](const Variables& in) { return Variables{stage(in[0])}; }, {x})[0];
  const SparseDerivative first = sparse_jacobian(y, x);
  CHECK(picture(first.pattern) == "xx.. xx.. ..xx ..xx");
  CHECK(close(eval(to_dense(first)), eval(dense_jacobian({y}, {x})), 1e-5));
  CHECK(picture(hessian_sparsity(y, x)) == "xx.. xx.. ..xx ..xx");
}

}  // namespace

TEST_CASE("compiled derivatives of mapped stages equal the evaluated ones", "[sparse]") {
  constexpr std::int64_t kStages = 40;
  const Graph g;
  const Variable x = drawn(g, {2 * (kStages + 1)});
  const Variable multipliers = drawn(g, {2 * kStages});
  const Variable rows = reshape(x, {kStages + 1, 2});
  const auto defect = [](const Variables& ends) {
    Variable state = ends[0];
    for (int step = 0; step < 4; ++step) state = state + (0.1 * pendulum_rates(state));
    return Variables{ends[1] - state};
  };
  const Variable defects = reshape(vmap(defect, {slice(rows, 0, kStages), slice(rows, 1, kStages + 1)})[0], -1);
  for (const Variable& values :
       {sparse_jacobian(defects, x, JacobianMode::forward).values,
        sparse_jacobian(defects, x, JacobianMode::reverse).values, sparse_hessian(defects, x, multipliers).values}) {
    CHECK(close(compile({}, {values})()[0], eval(values)));
  }
}

TEST_CASE("mapped stages that solve an ODE stay apart", "[sparse]") {
  check_stages_stay_apart([](const Variable& start) {
    const auto rates = [](const Variable& /*time*/, const Variable& state) { return pendulum_rates(state); };
    return select(solve_ode(rates, start, {0.0, 0.2}), 0, -1);
  });
}

TEST_CASE("mapped stages that find a root stay apart", "[sparse]") {
  check_stages_stay_apart([](const Variable& start) {
    return find_root([&](const Variable& end) { return end - start - (0.1 * pendulum_rates(end)); }, start);
  });
}

TEST_CASE("mapped stages that use conjugate gradients stay apart", "[sparse]") {
  check_stages_stay_apart([](const Variable& start) {
    return conjugate_gradient([](const Variable& v) { return (3 * v) + flip(v, 0); }, sin(start) * sum(start));
  });
}

}  // namespace dodiff::testing
