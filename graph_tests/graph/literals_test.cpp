// A Variable that is made from a number takes its graph and type where it is used.
#include <array>
#include <limits>
#include <numeric>
#include <sstream>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"
#include "support/threads.hpp"

namespace dodiff::testing {
namespace {

using T = Variable;
using Numbers = std::vector<double>;

Numbers numbers_of(const Variable& variable) { return eval(variable).to_vector<double>(); }
double number_of(const Variable& variable) { return eval(variable).item<double>(); }

template <class Real>
Real statistic(const std::vector<Real>& xs) {
  using std::sqrt;
  const Real mean = std::accumulate(xs.begin(), xs.end(), Real(0)) / Real(xs.size());
  std::array<Real, 3> moments{};
  std::vector<Real> centred(xs.size());
  Real count = 0;
  for (std::size_t i = 0; i < xs.size(); ++i, ++count) {
    centred[i] += +xs[i] - mean;
    moments[i % 2] -= Real(1) / 3 * centred[i];
  }
  Real result{};
  result += sqrt(std::inner_product(centred.begin(), centred.end(), centred.begin(), Real()) / count--);
  result *= sqrt(Real(2)) + -moments[2];
  return result + (moments[0] * moments[1] / count);
}

TEST_CASE("literals that are the choices of a where built by name take the type of what its condition compares") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2});
  CHECK(apply_op("where", {x > 0, Variable(1), Variable(0)}).dtype() == float32);
  CHECK(apply_op("logical_and", {x > 0, Variable(1)}).dtype() == boolean);
}

}  // namespace

TEST_CASE("templated code gives on variables what it gives on double", "[literals]") {
  const Numbers values{0.5, -2, 3.25, 7};
  for (const auto& [dtype, tolerance] : {std::pair{float64, 1e-14}, {float32, 1e-6}}) {
    const Variable x = Graph().constant(reals(values).cast(dtype));
    const auto y = statistic<Variable>({x[0], x[1], x[-2], x[-1]});
    CHECK(y.dtype() == dtype);
    CHECK(number_of(y) == Approx(statistic(values)).epsilon(tolerance));
  }
  CHECK(number_of(statistic<Variable>({0.5, -2, 3.25, 7})) == Approx(statistic(values)).epsilon(1e-14));
}

TEST_CASE("literals alone compute as doubles do", "[literals]") {
  CHECK((T(1) / 3).is_same(1.0 / 3));
  CHECK((-T()).is_same(-0.0));
  CHECK(pow(T(2), -1).is_same(0.5));
  CHECK(number_of(where(logical_and(T(1) < 2, T(true)), 3, 4)) == 3);
  CHECK(number_of(left_shift(T(3), 2)) == 12);
  CHECK(number_of(cast(T(2.7), int32)) == 2);
  CHECK(number_of(std::numeric_limits<T>::epsilon() * 2) == 0x1p-51);
  CHECK(ones_like(T(2)).is_same(1));
  CHECK(T(0).defined());
  CHECK(!T().defined());
  CHECK(!T(0).is_same(T()));
  CHECK(!T(0).is_same(T(1)));
  CHECK(T(2).rank() == 0);
  CHECK(T(2).kind() == VariableKind::constant);
}

TEST_CASE("a literal takes the type that its place in an op needs", "[literals]") {
  const Graph graph;
  const Variable x = graph.constant(reals({1, 2, 3}).cast(float32));
  CHECK(numbers_of(scatter_add(x, T(1), T(0.5))) == Numbers{1, 2.5, 3});
  CHECK(numbers_of(gather(x, T(-1))) == Numbers{3});
  CHECK(numbers_of(where(T(1) > 2, x, T(4))) == Numbers{4, 4, 4});
  CHECK(numbers_of(sum(x, T(0))) == Numbers{6});
  CHECK(numbers_of(broadcast_to(T(2), shape_of(x)) * x) == Numbers{2, 4, 6});
  CHECK(numbers_of(stack({0, x[1], T()})) == Numbers{0, 2, 0});
  CHECK(numbers_of(stack({x, 1})) == Numbers{1, 2, 3, 1, 1, 1});
  CHECK(numbers_of(concatenate({0, x, 9})) == Numbers{0, 1, 2, 3, 9});
  CHECK(numbers_of(concatenate({reshape(x, {3, 1}), 1}, -1)) == Numbers{1, 1, 2, 1, 3, 1});
  CHECK(where(logical_not(x > 1), T(1), T(-1)).dtype() == float32);

  constexpr std::int64_t kOdd = 9007199254740993;
  CHECK(eval(graph.constant(std::int64_t{0}) + T(kOdd)).item<std::int64_t>() == kOdd);
}

TEST_CASE("a literal is refused where it has no graph, or does not fit", "[literals]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const Variable i = graph.placeholder("i", int8, {});
  CHECK_THROWS_WITH(T(2).graph(), says("the literal 2 has no graph"));
  CHECK_THROWS_WITH(grad(x, T(2)), says("the literal 2 has no graph"));
  CHECK_THROWS_WITH(stack({1, 2}), says("no graph"));
  CHECK_THROWS_WITH(broadcast_to(T(1), {3}), says("no graph"));
  CHECK_THROWS_WITH(compile({}, {1}), says("no graph"));
  CHECK_THROWS_WITH(i + T(0.5), says("cannot hold"));
  CHECK_THROWS_WITH(stack({i, 300}), says("cannot hold"));
  CHECK_THROWS_WITH(x[T(0.5)], says("cannot be an index"));
  CHECK_THROWS_WITH(sum(x, T(0.5)), says("cannot be an axis"));
  CHECK_THROWS_WITH(matmul(x, T()), says("never given a value"));
  CHECK_THROWS_WITH(compile({x}, {T()}), says("never given a value"));
  CHECK_THROWS(matmul(x, T(1)));
  CHECK(graph.variables().size() == 2);
}

TEST_CASE("literals are results, updates, cotangents and replacements", "[literals]") {
  const Graph graph;
  const Variable w = graph.parameter("w", reals({1, 2}).cast(float32));
  CHECK(numbers_of(grad(T(3), w)) == Numbers{0, 0});
  CHECK(numbers_of(grad(w * w, w, 2)) == Numbers{4, 8});
  CHECK(numbers_of(jvp({w * w, 5}, {w}, {1})[0]) == Numbers{2, 4});
  CHECK(hessian(T(3), w).shape() == Shape{2, 2});
  CHECK(numbers_of(vmap([](const Variables& v) { return Variables{v[0], 7}; }, {w})[1]) == Numbers{7, 7});
  CHECK(numbers_of(checkpoint([](const Variables& v) { return Variables{v[0] * v[1]}; }, {3, w})[0]) == Numbers{3, 6});
  const auto same = [](const Variables& v) { return v; };
  const auto five = [](const Variables&, const Variables&, const Variables&) { return Variables{5}; };
  CHECK(numbers_of(grad(custom_gradient(same, five, {w})[0], w)) == Numbers{5, 5});

  const Variable twice = w * 2;
  const Variable total = sum(twice);
  replace_all_uses(twice, 4);
  CHECK(number_of(total) == 8);

  const Tensor half = compile({}, {0.5}, {{w, 0}})()[0];
  CHECK(identical(half, Tensor::scalar(0.5F)));
  CHECK(numbers_of(w) == Numbers{0, 0});
  compile({}, {}, SGD{.lr = [](const Variable&) { return 0.25; }}.minimize(sum(w)))();
  CHECK(numbers_of(w) == Numbers{-0.25, -0.25});
}

TEST_CASE("threads share a literal, each with its own graph and type", "[literals]") {
  const T third = T(1) / 3;
  std::array<Tensor, 2> results;
  on_threads(2, [&](int thread) {
    Variable total = Graph().constant(Tensor::zeros(thread == 0 ? float32 : float64, {}));
    for (int i = 0; i < 24; ++i) total += third * 3;
    results[thread] = eval(total * third);
  });
  CHECK(identical(results[0], Tensor::scalar(8.0F)));
  CHECK(identical(results[1], Tensor::scalar(8.0)));
  CHECK(third.is_same(1.0 / 3));
}

TEST_CASE("brackets index a variable", "[literals]") {
  const Graph graph;
  const Variable x = graph.constant(reals({1, 2, 3, 4, 5, 6}).reshaped({2, 3}));
  const Variable i = graph.placeholder("i", int32, {});
  CHECK(numbers_of(x[-1]) == Numbers{4, 5, 6});
  CHECK(x[1][std::size_t{2}].shape() == Shape());
  CHECK(number_of(x[{1, -3}]) == 4);
  CHECK(number_of(x[{T(0), T(1) + 1}]) == 3);
  CHECK(numbers_of(x[{ellipsis, Slice{.start = 2}}]) == Numbers{3, 6});
  CHECK(numbers_of(x[x > 4]) == Numbers{5, 6});
  CHECK(numbers_of(grad(x[0][1], x)) == Numbers{0, 1, 0, 0, 0, 0});
  CHECK(compile({i}, {x[{i, i + 1}]})(1)[0].item<double>() == 6);
  CHECK_THROWS_WITH(x[2], says("out of range"));
  CHECK(x[0].node().location().line == __LINE__);
  CHECK(sqrt(x).node().location().line == __LINE__);
}

TEST_CASE("numbers make constants and set scalars, and variables print", "[literals]") {
  const Graph graph;
  CHECK(identical(graph.constant(1.0).value(), Tensor::scalar(1.0)));
  CHECK(graph.constant("c", 1.0F).dtype() == float32);
  const Variable n = graph.state("n", 0);
  n.set_value(3.0);
  CHECK(identical(n.value(), Tensor::scalar(3)));
  CHECK_THROWS_WITH(n.set_value(0.5), says("cannot hold the number 0.5"));

  const Variable x = graph.placeholder("x", float32, {"batch", 3});
  std::ostringstream text;
  text << x << ' ' << T(0.5) << ' ' << x.type() << ' ' << x.dtype() << ' ' << x.shape() << ' ' << Integer(2);
  CHECK(text.str() == R"("x" float32[batch, 3] 0.5 float32[batch, 3] float32 [batch, 3] 2)");
}

}  // namespace dodiff::testing
