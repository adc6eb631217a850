#include <limits>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

Variable vector_of(const Graph& graph, const std::vector<double>& elements) {
  return stored(graph, float64, {std::ssize(elements)}, elements);
}

TEST_CASE("interp is exact at its knots, jumps at a repeated one, and passes NaN on", "[interp]") {
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
  const Graph graph;
  const Variable knots = vector_of(graph, {0, 0.3, 0.3, 0.7});
  const Variable values = vector_of(graph, {0.1, kEndless, 1e9, 0.3});
  CHECK(comes_to(interp(knots, knots, values), {0.1, 1e9, 1e9, 0.3}));
  CHECK(comes_to(interp(vector_of(graph, {-kEndless, kEndless, kMissing}), knots, values), {0.1, 0.3, kMissing}));

  const Variable x = vector_of(graph, {-1, 2, 3});
  const Variable one = vector_of(graph, {2});
  CHECK(comes_to(interp(x, one, 2 * one, {.left = 0, .right = 9}), {0, 4, 9}));
  CHECK(comes_to(grad(sum(interp(x, one, one)), one), {3}));
}

TEST_CASE("at a knot, interp has the slope of the segment to its right, or of the last", "[interp]") {
  const Graph graph;
  const Variable x = vector_of(graph, {-1, 0, 1, 3, 4});
  const Variable knots = vector_of(graph, {0, 1, 3});
  const Variable values = vector_of(graph, {0, 2, 1});
  const Variables gradients = grad(sum(interp(x, knots, values)), {x, knots, values});
  CHECK(comes_to(gradients[0], {0, 2, -0.5, -0.5, 0}));
  CHECK(comes_to(gradients[1], {-2, 0.5, 0.5}));
  CHECK(comes_to(gradients[2], {2, 1, 2}));
}

TEST_CASE("interp refuses a bad table", "[interp]") {
  const Graph graph;
  const Variable x = vector_of(graph, {0, 2, 1});
  CHECK_THROWS_WITH(eval(interp(x, x, x)), says("the knots must not decrease"));
  CHECK_THROWS_WITH(interp(x, x, slice(x, 0, 2)), says("the values"));
  CHECK_THROWS_WITH(interp(x, slice(x, 0, 0), slice(x, 0, 0)), says("at least one knot"));
  CHECK_THROWS_WITH(interp(x, x, x, {.period = 0}), says("the period must be positive"));
}

}  // namespace
}  // namespace dodiff::testing
