#include <algorithm>
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "ops/support/lines.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

Variable values(const Sizes& shape, const Line& elements, DType dtype = float64) {
  return Graph().parameter("x", Tensor(shape, elements).cast(dtype));
}

}  // namespace

TEST_CASE("reductions agree with a plain loop on every path of the kernel", "[reductions]") {
  const std::vector<std::pair<Sizes, Sizes>> problems{
      {{4099}, {}},         {{3, 2049}, {1}},
      {{700, 3}, {1}},      {{90, 7}, {1}},
      {{4001, 2}, {0}},     {{2, 1031, 3}, {1}},
      {{531, 37}, {0}},     {{600, 32}, {0}},
      {{257, 63}, {0}},     {{67, 130}, {0}},
      {{2, 4200}, {0}},     {{50, 3, 2}, {1}},
      {{5, 6, 49}, {0, 2}}, {{3, 4, 5, 2, 7}, {0, 2, 4}},
      {{5, 1, 3}, {1}},     {{33, 2, 40, 3}, {0, 2}},
  };
  for (const auto& [shape, axes] : problems) {
    // Whole numbers make every order of summing exact.
    const Tensor x = integers(shape, -50, 50);
    const Tensor sums = fold_lines(x, axes, false, total);
    const Tensor greatest = fold_lines(x, axes, false, [](const Line& line) { return std::ranges::max(line); });
    const Tensor norms = fold_lines(x, axes, false, [](const Line& line) { return std::sqrt(dot(line, line)); });
    for (const DType dtype : {float32, float64, int32}) {
      INFO(to_string(TensorType{dtype, shape}));
      const auto run = [&, along = axes](const char* op) { return run_op(op, {x.cast(dtype)}, {{"axes", along}})[0]; };
      CHECK(worst_error(run("sum"), sums) == 0);
      CHECK(worst_error(run("max"), greatest) == 0);
      if (is_floating(dtype)) CHECK(worst_error(run("norm2"), norms) < (dtype == float64 ? 1e-15 : 2e-7));
    }
  }
}

TEST_CASE("long sums stay accurate along any axis", "[reductions]") {
  const auto tenths = [](const Sizes& shape) { return Graph().constant(Tensor::full(float32, shape, 0.1)); };
  CHECK(worst_error(eval(sum(tenths({1000000, 2}), 0)), Line(2, 1e5)) < 2e-6);
  CHECK(worst_error(eval(sum(tenths({2, 1000000}), 1)), Line(2, 1e5)) < 2e-6);
  CHECK(worst_error(eval(sum(tenths({30000, 70}), 0)), Line(70, 3000)) < 2e-6);
  CHECK(worst_error(eval(select(cumsum(tenths({1000000})), 0, -1)), Line{1e5}) < 2e-6);

  // Here the sum is fused with a result that is also kept.
  const Variable x = Graph().placeholder("x", float32, {1000000, 2});
  const Variable kept = abs(x);
  const Results results = compile({x}, {kept, sum(kept, 0)})(Tensor::full(float32, {1000000, 2}, 0.1));
  CHECK(worst_error(results[1], Line(2, 1e5)) < 2e-6);
}

TEST_CASE("reductions have the same bits on any number of threads", "[reductions]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {300, 40, 33});
  const Variables results{sum(x), sum(x, 0), mean(x, {0, 2}), norm2(x, 1)};
  const Tensor data = Tensor::normal(float32, {300, 40, 33}, 1);
  const Tensors serial = compile({x}, results, {}, {.threads = 1})(data);
  const Tensors shared = compile({x}, results, {}, {.threads = 3})(data);
  for (std::size_t i = 0; i < results.size(); ++i) CHECK(identical(serial[i], shared[i]));
}

TEST_CASE("reductions over no elements", "[reductions]") {
  const Variable x = values({2, 0}, {});
  CHECK(worst_error(eval(sum(x, 1)), Line{0, 0}) == 0);
  CHECK(worst_error(eval(prod(x)), Line{1}) == 0);
  CHECK(worst_error(eval(mean(x)), Line{kNaN}) == 0);
  CHECK(worst_error(eval(max(x)), Line{-kInfinity}) == 0);
  CHECK(worst_error(eval(min(x)), Line{kInfinity}) == 0);
  CHECK(worst_error(eval(norm2(x)), Line{0}) == 0);
  CHECK(worst_error(eval(logsumexp(x)), Line{-kInfinity}) == 0);
  CHECK(worst_error(eval(variance(x)), Line{kNaN}) == 0);
  CHECK(eval(all(x > 0)).item<bool>());
  CHECK_FALSE(eval(any(x > 0)).item<bool>());
  CHECK(eval(grad(mean(x) + prod(x) + max(x), x)).shape() == Sizes{2, 0});
  CHECK_THROWS_WITH(argmax(x, 1), says("no element to choose"));
}

TEST_CASE("NaN passes through max and min wherever it sits", "[reductions]") {
  constexpr std::int64_t kSize = 83;
  const Tensor diagonal = tabulate({kSize, kSize}, [](const Sizes& i) { return i[0] == i[1] ? kNaN : 1.0; }, float32);
  const Variable x = Graph().constant(diagonal);
  for (const std::int64_t axis : {0, 1}) {
    CHECK(worst_error(eval(max(x, axis)), Line(kSize, kNaN)) == 0);
    CHECK(worst_error(eval(min(x, axis)), Line(kSize, kNaN)) == 0);
    CHECK(identical(eval(argmax(x, axis)), eval(arange(x.graph(), kSize))));
    CHECK(identical(eval(argmin(x, axis)), eval(arange(x.graph(), kSize))));
  }
}

TEST_CASE("tied greatest elements share the gradient", "[reductions]") {
  const Variable x = values({4}, {7, 2, 7, 7});
  CHECK(worst_error(eval(grad(max(x), x)), Line{1.0 / 3, 0, 1.0 / 3, 1.0 / 3}) < 1e-15);
  CHECK(worst_error(eval(grad(min(x), x)), Line{0, 1, 0, 0}) == 0);
}

TEST_CASE("a product's derivatives never divide", "[reductions]") {
  const Variable x = values({3}, {5, 0, -3});
  const Variable first = grad(prod(x), x);
  const Variable second = grad(first, x);
  CHECK(worst_error(eval(first), Line{0, -15, 0}) == 0);
  CHECK(worst_error(eval(second), Line{-3, 2, 5}) == 0);
  CHECK(worst_error(eval(grad(second, x)), Line{2, 2, 2}) == 0);
}

TEST_CASE("norms and deviations have derivative 0 at 0, at every order", "[reductions]") {
  const Variable x = values({2, 2}, {0, 0, 3, 4});
  CHECK(worst_error(eval(grad(norm2(x, 1), x)), Line{0, 0, 0.6, 0.8}) < 1e-15);

  const Variable zeros = values({3}, {0, 0, 0});
  const Variable level = values({3}, {0.1, 0.1, 0.1});
  for (auto [y, input] : {std::pair{norm2(zeros), zeros}, std::pair{standard_deviation(level), level}}) {
    const Variable weights = input.graph().constant(Tensor({3}, Line{1, -2, 4}));
    for (int order = 1; order <= 3; ++order) {
      y = grad(y, input) * weights;
      CHECK(worst_error(eval(y), Line{0, 0, 0}) == 0);
    }
  }
}

TEST_CASE("norm2 neither overflows nor underflows where its result fits", "[reductions]") {
  const auto [dtype, unit] = GENERATE(std::pair{float32, 0x1p120}, std::pair{float32, 0x1p-140},
                                      std::pair{float64, 0x1p1000}, std::pair{float64, 0x1p-1060});
  const Variable x = values({2, 2, 2}, {unit, 2 * unit, 1, 2, 2 * unit, 4 * unit, 2, 4}, dtype);
  const Variable norm = norm2(x, {0, 2});
  CHECK(eval(norm).to_vector<double>() == Line{5 * unit, 5});
  CHECK(worst_error(eval(grad(norm, x)), Line{0.2, 0.4, 0.2, 0.4, 0.4, 0.8, 0.4, 0.8}) <
        (dtype == float64 ? 1e-15 : 1e-7));
  CHECK(worst_error(eval(norm2(values({2, 2}, {kInfinity, 1, kNaN, 1}, dtype), 1)), Line{kInfinity, kNaN}) == 0);
}

TEST_CASE("a zero gradient gives zero against what is not finite", "[reductions]") {
  const Variable x = values({2, 2}, {kNaN, kInfinity, 3, 4});
  const Variable one = x.graph().constant(Tensor::full(float64, {2}, 1));
  for (const Variable& y :
       {norm2(x, 1), prod(x, 1), max(x, 1), logsumexp(x, 1), variance(x, 1), standard_deviation(x, 1), cumprod(x, 1),
        softmax(x), log_softmax(x), layer_norm(x, one, one)}) {
    INFO(y.node().op().name);
    CHECK(worst_error(eval(grad(select(y, 0, 1), x)).rows(0, 1), Line{0, 0}) == 0);
  }
}

TEST_CASE("logsumexp of masked elements", "[reductions]") {
  const Variable x = values({2, 3}, {0, -kInfinity, std::log(3), -kInfinity, -kInfinity, -kInfinity});
  const Variable y = logsumexp(x, 1);
  const Variable slope = grad(y, x);
  CHECK(worst_error(eval(y), Line{std::log(4), -kInfinity}) < 1e-15);
  CHECK(worst_error(eval(slope), Line{0.25, 0, 0.75, 0, 0, 0}) < 1e-15);
  CHECK(worst_error(eval(grad(select(slope, 1, 0), x)), Line{0.1875, 0, -0.1875, 0, 0, 0}) < 1e-15);
}

TEST_CASE("large values do not cancel in a variance or a logsumexp", "[reductions]") {
  CHECK(worst_error(eval(variance(values({3}, {30000, 30001, 30005}, float32))), Line{14.0 / 3}) < 1e-6);
  CHECK(worst_error(eval(variance(values({3}, {1e7, 1e7 + 1, 1e7 + 1}, float32))), Line{2.0 / 9}) < 1e-6);
  const Variable x = values({3}, {3e7, 3e7, 3e7}, float32);
  CHECK(worst_error(eval(grad(logsumexp(x), x)), Line(3, 1.0 / 3)) < 1e-6);
}

TEST_CASE("the axes of a reduction may be fed", "[reductions]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({2, 3, 4}));
  const Variable axes = graph.placeholder("axes", int64, {2});
  const Feeds feeds{{axes, Tensor({2}, Sizes{-1, 0})}};
  CHECK(sum(x, axes).rank() == 1);
  for (const char* op : {"sum", "mean", "prod", "max", "norm2", "variance", "logsumexp"}) {
    INFO(op);
    const Variable fed = apply_op(op, {x}, {{"axes", axes}});
    const Variable literal = apply_op(op, {x}, {{"axes", Sizes{-1, 0}}});
    CHECK(worst_error(eval(fed, feeds), eval(literal)) < 1e-14);
    CHECK(worst_error(eval(grad(square(fed), x), feeds), eval(grad(square(literal), x))) < 1e-13);
  }
}

TEST_CASE("a product of sizes stays symbolic", "[reductions]") {
  const Variable x = Graph().placeholder("x", float32, {"batch", 3, 2});
  CHECK(reshape(x, prod(shape_of(x), 0, true)).shape() == Shape{Dim("batch") * 6});
  CHECK(sum(Graph().placeholder("any", float32, Shape::unknown_rank())).shape() == Shape{});
}

TEST_CASE("reductions name what is wrong", "[reductions]") {
  const Variable x = Graph().placeholder("x", float32, {2, 3});
  CHECK_THROWS_WITH(sum(x, 2), says("axis 2"));
  CHECK_THROWS_AS(sum(x, {1, -1}), Error);
  CHECK_THROWS_WITH(sum(x > 0), says("bool"));
  CHECK_THROWS_WITH(any(x), says("bool"));
  CHECK_THROWS_WITH(norm2(cast(x, int32)), says("int32"));
  CHECK_THROWS_WITH(cumsum(x, -3), says("axis -3"));
}

}  // namespace dodiff::testing
