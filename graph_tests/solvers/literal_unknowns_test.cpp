// Numbers as a solver's initial state, guess or bounds.
#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("a solver that starts from numbers takes its graph and type from its function", "[literals]") {
  const Graph graph;
  graph.constant(1.0F);
  const Variable a = graph.parameter("a", 4.0);
  const auto excess = [&](const Variable& x) { return (x * x) - a; };
  for (const Variable& root : {find_root(excess, 1), find_root_between(excess, 0, 10)}) {
    CHECK(root.dtype() == float64);
    CHECK(eval(root).item<double>() == Approx(2));
    CHECK(eval(grad(root, a)).item<double>() == Approx(0.25));
  }
  CHECK_THROWS_WITH(find_root([](const Variable& x) { return x - 1; }, 0), says("no graph"));

  // A stone that falls from rest until the time `a`.
  const Variables fall =
      solve_ode([](const Variable&, const Variables& y) { return Variables{y[1], -10}; }, {0, 0}, {0, a});
  CHECK(eval(fall[0][-1]).item<double>() == Approx(-80));
}

}  // namespace dodiff::testing
