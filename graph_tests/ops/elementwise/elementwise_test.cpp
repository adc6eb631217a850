#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "dodiff/dodiff.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"

namespace dodiff {
namespace {

using Reals = std::vector<double>;
using Whole = std::vector<std::int64_t>;
using testing::kInfinity;
using testing::kNaN;
using testing::says;

template <class T = double>
Variable vector_of(const Graph& graph, const std::vector<T>& values) {
  return graph.parameter("", Tensor({std::ssize(values)}, values));
}

// Node by node, and planned.
void expect(const Variable& y, const Reals& expected) {
  for (const Tensor& result : {eval(y), compile({}, {y})()[0]}) {
    const Reals values = result.to_vector<double>();
    REQUIRE(values.size() == expected.size());
    for (std::size_t index = 0; index < values.size(); ++index) {
      CAPTURE(result, expected, index);
      if (std::isnan(expected[index])) {
        CHECK(std::isnan(values[index]));
      } else {
        CHECK(values[index] == Approx(expected[index]).epsilon(result.dtype() == float64 ? 1e-12 : 1e-6));
      }
    }
  }
}

// The value, and then each derivative by x.
void expect_orders(Variable y, const Variable& x, const std::vector<Reals>& orders) {
  for (std::size_t order = 0; order < orders.size(); ++order) {
    CAPTURE(order);
    if (order > 0) y = grad(y, x);
    expect(y, orders[order]);
  }
}

}  // namespace

TEST_CASE("operators take plain numbers on either side", "[elementwise]") {
  const Graph graph;
  const Variable x = vector_of(graph, {1, 2, 4});
  expect((1 - x) * 2 + 8 / x - (-x), {9, 4, 0});
  expect(pow(2, x), {2, 4, 16});
  expect(where(logical_and(1 < x, x <= 2), 7, x), {1, 7, 4});
  Variable y = x;
  y += 1;
  y *= x;
  y -= 2;
  y /= 2;
  expect(y, {0, 2, 9});
  CHECK(!y.is_same(x));
  CHECK(cast(x, float64).is_same(x));
}

TEST_CASE("a masked branch gives no NaN at any order", "[elementwise]") {
  const Graph graph;
  const Variable x = vector_of(graph, {-1, 0, 2});
  const double root = std::numbers::sqrt2;
  expect_orders(where(x > 0, x * log(x), 0), x,
                {{0, 0, 2 * std::numbers::ln2}, {0, 0, 1 + std::numbers::ln2}, {0, 0, 0.5}, {0, 0, -0.25}});
  expect_orders(where(x > 0, sqrt(x), 0), x,
                {{0, 0, root}, {0, 0, root / 4}, {0, 0, -root / 16}, {0, 0, 3 * root / 64}});
  expect_orders(where(x > 0, 4 / x, 0), x, {{0, 0, 2}, {0, 0, -1}, {0, 0, 1}, {0, 0, -1.5}});
  expect_orders(where(x > 0, pow(x, -0.5), 0), x, {{0, 0, root / 2}, {0, 0, -root / 8}, {0, 0, 3 * root / 32}});
}

TEST_CASE("a zero gradient gives zero through every elementwise op, whatever its inputs", "[elementwise]") {
  for (const OpDef* op : registered_ops()) {
    if (!op->has(Trait::elementwise) || !op->loop || !op->is_differentiable() || op->name == "where" ||
        op->name == "cast")
      continue;
    CAPTURE(op->name);
    const Graph graph;
    const Variable x = vector_of(graph, {kNaN, kInfinity, -kInfinity, 0, -1, 1, 1e300});
    Variable y = where(graph.constant(Tensor::scalar(false)), apply_op(op->name, Variables(op->inputs.least, x)), 0);
    for (int order = 1; order <= 3; ++order) {
      y = grad(y, x);
      CHECK(eval(y).to_vector<double>() == Reals(7, 0));
    }
  }
}

TEST_CASE("chain is zero if either factor is, yet keeps second derivatives", "[elementwise]") {
  const Graph graph;
  expect(chain(vector_of(graph, {0, kNaN, 0, 2, kNaN}), vector_of(graph, {kInfinity, 0, kNaN, 3, 1})),
         {0, 0, 0, 6, kNaN});
  const Variable x = vector_of(graph, {0});
  expect_orders(square(sin(x)), x, {{0}, {0}, {2}, {0}, {-8}});
  expect_orders(sin(x) * sin(x), x, {{0}, {0}, {2}, {0}, {-8}});
}

TEST_CASE("whole powers stay finite at zero", "[elementwise]") {
  const Graph graph;
  const Variable x = vector_of(graph, {0});
  expect_orders(pow(x, 2), x, {{0}, {0}, {2}, {0}, {0}});
  expect_orders(square(x), x, {{0}, {0}, {2}, {0}, {0}});

  const Variable zeros = vector_of(graph, {0, 0, 0, 0});
  const Variable exponents = vector_of(graph, {0, 1, 2, 3});
  Variable y = pow(zeros, exponents);
  expect_orders(y, zeros, {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 2, 0}, {0, 0, 0, 6}, {0, 0, 0, 0}});
  expect(grad(y, exponents), {0, 0, 0, 0});
  for (int order = 0; order < 3; ++order) {
    expect(is_finite(grad(grad(y, exponents), zeros)), {1, 1, 1, 1});
    y = grad(y, zeros);
    expect(is_finite(grad(y, exponents)), {1, 1, 1, 1});
  }

  const Variable negative_base = vector_of(graph, {-2});
  expect_orders(pow(negative_base, 4), negative_base, {{16}, {-32}, {48}, {-48}, {24}, {0}});
}

TEST_CASE("ties share the gradient", "[elementwise]") {
  const Graph graph;
  const Variable a = vector_of(graph, {1, 2, 3});
  const Variable b = vector_of(graph, {2, 2, 2});
  expect(grad(maximum(a, b), a), {0, 0.5, 1});
  expect(grad(maximum(a, b), b), {1, 0.5, 0});
  expect(grad(minimum(a, b), a), {1, 0.5, 0});
  expect(grad(maximum(a, a), a), {1, 1, 1});
}

TEST_CASE("kinks have slope zero, and smooth functions have no kinks", "[elementwise]") {
  const Graph graph;
  const Variable x = vector_of(graph, {-1, 0, 1, 6});
  expect(grad(relu(x), x), {0, 0, 1, 1});
  expect(grad(abs(x), x), {-1, 0, 1, 1});
  expect(grad(clip(x, -1, 1), x), {0, 1, 0, 0});
  expect(grad(relu6(x), x), {0, 0, 1, 0});
  expect(grad(relu6(x, -1), x), {0, 1, 1, 0});
  expect_orders(relu6(x, 7), x, {{6, 6, 6, 6}, {0, 0, 0, 0}});

  const Variable far = vector_of(graph, {0, 1000, -1000});
  expect_orders(softplus(far), far, {{std::numbers::ln2, 1000, 0}, {0.5, 1, 0}, {0.25, 0, 0}});
  expect_orders(tanh(far), far, {{0, 1, -1}, {1, 0, 0}, {0, 0, 0}, {-2, 0, 0}});
  expect_orders(sigmoid(far), far, {{0.5, 1, 0}, {0.25, 0, 0}, {0, 0, 0}, {-0.125, 0, 0}});

  const Variable ends = vector_of(graph, {0, kInfinity, -kInfinity});
  expect_orders(silu(ends), ends, {{0, kInfinity, 0}, {0.5, 1, 0}, {0.5, 0, 0}});
  const double curvature = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  expect_orders(gelu(ends), ends, {{0, kInfinity, 0}, {0.5, 1, 0}, {curvature, 0, 0}});
  expect_orders(gelu(ends, {.approximate = true}), ends, {{0, kInfinity, 0}, {0.5, 1, 0}, {curvature, 0, 0}});
}

TEST_CASE("relu6 honours a cutoff that its type rounds up", "[elementwise]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({2}, Reals{0, 1}).cast(float16));
  expect(grad(relu6(x, 0.3), x), {0, 1});
}

TEST_CASE("gradients sum over broadcast axes, also where a named size is 1", "[elementwise]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {2, "n"});
  const Variable b = graph.placeholder("b", float64, {"m"});
  const Feeds feeds{{.variable = a, .value = Tensor({2, 1}, Reals{1, 2})},
                    {.variable = b, .value = Tensor({3}, Reals{10, 20, 30})}};
  CHECK(eval(grad(a * b, a), feeds).to_vector<double>() == Reals{60, 60});
  CHECK(eval(grad(a * b, b), feeds).to_vector<double>() == Reals{3, 3, 3});
  CHECK(eval(grad(squared_difference(b, a), a), feeds).to_vector<double>() == Reals{-114, -108});
}

TEST_CASE("NaN passes through, wherever it sits", "[elementwise]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {37});
  const Function function =
      compile({x}, {relu(x), relu6(x), leaky_relu(x), elu(x), gelu(x), silu(x), sign(x), maximum(x, 2), maximum(2, x),
                    minimum(x, 0), minimum(0, x), clip(x, 0, 2), clip(1, x, 2), clip(1, 0, x)});
  for (std::size_t position = 0; position < 37; ++position) {
    const Tensor input = Tensor::full(float32, {37}, 1);
    input.values<float>()[position] = NAN;
    for (const Tensor& result : function(input)) {
      CHECK(std::isnan(result.values<float>()[position]));
      CHECK(std::ranges::count_if(result.values<float>(), [](float value) { return std::isnan(value); }) == 1);
    }
  }
  const Variable nan = vector_of(graph, {kNaN});
  expect(concatenate({equal(nan, nan), not_equal(nan, nan), nan < 0, nan <= 0, nan > 0, nan >= 0}), {0, 1, 0, 0, 0, 0});
}

TEST_CASE("small numbers survive and large ones round as written", "[elementwise]") {
  const Graph graph;
  CHECK(eval(tanh(vector_of<float>(graph, {1e-8F}))).item<float>() == 1e-8F);
  CHECK(compile({}, {vector_of<float>(graph, {1e-39F}) * 2})()[0].item<float>() == 1e-39F * 2);
  expect((vector_of(graph, {0.5}) + 1e20) - 1e20, {0});
}

TEST_CASE("integers wrap around, and division by zero is an error", "[elementwise]") {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  const Graph graph;
  const Variable x = vector_of<std::int64_t>(graph, {kLeast, kMost, -7});
  const auto values = [](const Variable& y) { return eval(y).to_vector<std::int64_t>(); };
  CHECK(values(x + 1) == Whole{kLeast + 1, kLeast, -6});
  CHECK(values(x * 2) == Whole{0, -2, -14});
  CHECK(values(abs(x)) == Whole{kLeast, kMost, 7});
  CHECK(values(x / -1) == Whole{kLeast, -kMost, 7});
  CHECK(values(mod(x, -1)) == Whole{0, 0, 0});
  CHECK(values(mod(x, 2)) == Whole{0, 1, 1});
  CHECK(values(pow(vector_of<std::int64_t>(graph, {1, -1, 2}), -3)) == Whole{1, -1, 0});
  CHECK(values(square(vector_of<std::uint16_t>(graph, {65535}))) == Whole{1});
  CHECK(values(vector_of<std::uint8_t>(graph, {254}) / 255) == Whole{0});
  for (const Variable& y : {x / 0, floor_divide(x, 0), mod(x, 0), pow(0, x)}) {
    CHECK_THROWS_WITH(eval(y), says("integer division by zero"));
    CHECK_THROWS_WITH(compile({}, {y})(), says("integer division by zero"));
  }
}

TEST_CASE("floor_divide and mod of reals follow Python", "[elementwise]") {
  const Graph graph;
  const Variable a = vector_of(graph, {1, -7, 7, -1, 1, kInfinity});
  const Variable b = vector_of(graph, {0.1, 2, -2, kInfinity, 0, 2});
  expect(floor_divide(a, b), {9, -4, -4, -1, kInfinity, kInfinity});
  expect(mod(a, b), {0.1, 1, -1, kInfinity, kNaN, kNaN});
}

TEST_CASE("arithmetic on sizes keeps shapes known", "[elementwise]") {
  const Graph graph;
  const Variable sizes = shape_of(graph.placeholder("x", float32, {"n", 6}));
  const auto shape = [&](const Variable& variable) { return full(graph, float32, variable, 0).shape(); };
  const Dim n = "n";
  CHECK(shape(sizes * 2 + 1) == Shape{(n * 2) + 1, 13});
  CHECK(shape(-(0 - floor_divide(sizes, 4))) == Shape{floor_divide(n, 4), 1});
  CHECK(shape(maximum(sizes, sizes + 1)) == Shape{n + 1, 7});
  CHECK(shape(minimum(sizes, 4))[1] == 4);
  CHECK(shape(cast(cast(sizes, int32), int64)) == Shape{n, 6});
}

TEST_CASE("a cast between reals passes the gradient on, and any other stops it", "[elementwise]") {
  const Graph graph;
  const Variable x = vector_of(graph, {1.5, -2});
  const Variable gradient = grad(square(cast(x, float32)), x);
  CHECK(gradient.dtype() == float64);
  expect(gradient, {3, -4});
  expect(grad(cast(cast(x, int32), float64), x), {0, 0});
}

TEST_CASE("elementwise ops reject what makes no sense", "[elementwise]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3});
  const Variable count = graph.placeholder("count", int32, {});
  CHECK_THROWS_WITH(x + count, says("the same type"));
  CHECK_THROWS_WITH(x + graph.placeholder("y", float32, {2}), says("broadcast"));
  CHECK_THROWS_WITH(exp(count), says("floating"));
  CHECK_THROWS_WITH((x > 0) + (x > 1), says("not bool"));
  CHECK_THROWS_WITH(logical_not(x), says("bool"));
  CHECK_THROWS_WITH(where(x, x, 0), says("bool"));
  CHECK_THROWS_WITH(where(x.graph().constant(true), 1, 0), says("plain numbers"));
  CHECK_THROWS_WITH(relu6(x, kNaN), says("\"cutoff\" is NaN"));
  CHECK_THROWS_WITH(apply_op("chain_divide", {x, x}, {{"scale", 0.0}}), says("not zero"));
}

}  // namespace dodiff
