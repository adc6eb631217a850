// C++ that reads as one thing and would mean another does not compile.
#include <algorithm>
#include <cmath>
#include <concepts>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

// Whether the expression compiles for a variable x.
#define COMPILES(...) []<class V>(const V& x) { return requires { (void)x, __VA_ARGS__; }; }(Variable())

// Under a using-directive, plain numbers still call the C library.
namespace user {
using namespace dodiff;
static_assert(std::same_as<decltype(sqrt(5.0) + pow(2.0, 3) + fmin(1, 2.0) + hypot(3, 4) + cbrt(8)), double>);
}  // namespace user

namespace dodiff::testing {

TEST_CASE("neither a variable nor a tensor is a condition", "[misuse]") {
  CHECK(!COMPILES(x ? 1 : 0));
  CHECK(!COMPILES(x > 0 ? 1 : 0));
  CHECK(!COMPILES(x == x ? 1 : 0));
  CHECK(!COMPILES(!x));
  CHECK(!COMPILES(x > 0 && x < 1));
  CHECK(!COMPILES(eval(x > 0) ? 1 : 0));
  CHECK(!std::equality_comparable<Variable>);
  CHECK(COMPILES(x.defined() && x.is_same(x)));

  const Variable v = Graph().constant(reals({1, 2}));
  CHECK(eval(v == 2).to_vector<bool>() == std::vector{false, true});
  CHECK(eval(2 != v).to_vector<bool>() == std::vector{true, false});
  CHECK_THROWS_WITH(less(0 < v, 1), says("logical_and"));
}

TEST_CASE("bools, integers and reals do not stand in for each other", "[misuse]") {
  CHECK(COMPILES(mean(x, 1, true)));
  CHECK(COMPILES(softmax(x, std::size_t{1})));
  CHECK(COMPILES(leaky_relu(x, 1)));
  CHECK(COMPILES(max(x, Integers(x))));
  CHECK(!COMPILES(mean(x, true)));
  CHECK(!COMPILES(mean(x, {true})));
  CHECK(!COMPILES(mean(x, {0.5})));
  CHECK(!COMPILES(sum(x, 0, 1)));
  CHECK(!COMPILES(argmax(x, true)));
  CHECK(!COMPILES(x.shape()[true]));
  CHECK(!COMPILES(top_k(x, 1, {true})));
  CHECK(!COMPILES(sort(x, true)));
  CHECK(!COMPILES(sort(x, {true})));
  CHECK(!COMPILES(softmax(x, 0.5)));
  CHECK(!COMPILES(leaky_relu(x, true)));
  CHECK(!COMPILES(dropout(x, true)));
  CHECK(!COMPILES(layers::dropout(x, true)));
  CHECK(!COMPILES(subscript(x, {true})));
  CHECK(!COMPILES(max(x, x)));
  CHECK(!COMPILES(max(x, 0.0)));
  CHECK(!COMPILES(Tensor::uniform(x.dtype(), {3}, -1, 1)));
  CHECK(!COMPILES(Tensor::normal(x.dtype(), {3}, 0.5)));
}

TEST_CASE("a literal makes no call mean something else", "[misuse]") {
  CHECK(!COMPILES(x == 0 ? 1 : 0));
  CHECK(!COMPILES(V(1) ? 1 : 0));
  CHECK(!COMPILES(isnan(x) ? 1 : 0));
  CHECK(!COMPILES(static_cast<double>(x)));
  CHECK(!COMPILES(max(x, V(0))));
  CHECK(!COMPILES(matmul(x, 2)));
  CHECK(!COMPILES(matmul(x, {2})));
  CHECK(!COMPILES(linear(x, x, true)));
  CHECK(!COMPILES(x[0] = x));
  CHECK(!COMPILES(x[0] += x));
  CHECK(!COMPILES(x[0.5]));
  CHECK(!COMPILES(x[true]));
  CHECK(COMPILES(conv(x, x, {2})));
  CHECK(COMPILES(conv(x, x, {.strides = 2})));
  CHECK(!std::convertible_to<double, Tensor>);
  CHECK(Attribute(1).kind() == AttributeKind::integer);
  CHECK(Attribute(1.0F).kind() == AttributeKind::real);
  CHECK(max(Graph().constant(reals({-1, -2})), 0).shape() == Shape());
}

TEST_CASE("a view keeps its tensor alive", "[misuse]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2});
  const Function twice = compile({x}, {x * 2});
  const auto all = twice(reals({1, 2}))[0].values<double>();
  const auto last = twice(reals({3, 4}))[0].values<double>().last(1);
  twice(reals({10, 20}));
  CHECK(std::ranges::equal(all, std::vector{2.0, 4.0}));
  CHECK(last[0] == 8);
  for (const std::int64_t size : reals({1, 2, 3}).shape()) CHECK(size == 3);
}

}  // namespace dodiff::testing
