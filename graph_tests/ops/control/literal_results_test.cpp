// Literals as the carries of loops and the results of branches.
#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

std::vector<double> elements_of(const Variable& variable) { return eval(variable).to_vector<double>(); }

}  // namespace

TEST_CASE("a literal carry is a scalar of the loop's type, with one call of the body", "[literals]") {
  const Variable xs = Graph().constant(reals({1, 2, 3}).cast(float32));
  int calls = 0;
  const ScanResult loop = scan(
      [&](const Variables& c, const Variables& x) -> ScanResult {
        ++calls;
        return {{c[0] + x[0], 5}, {c[1], 0.5}};
      },
      {0, Variable()}, {xs});
  CHECK(calls == 1);
  CHECK(identical(eval(loop.carries[0]), Tensor::scalar(6.0F)));
  CHECK(elements_of(loop.outputs[0]) == std::vector<double>{0, 5, 5});
  CHECK(loop.outputs[1].type() == xs.type());
  CHECK(elements_of(grad(loop.carries[0], xs)) == std::vector<double>{1, 1, 1});
}

TEST_CASE("a literal carry takes the type and the shape that the body gives it", "[literals]") {
  const Graph graph;
  const Variable rows = graph.placeholder("rows", float64, {"steps", "width"});
  const ScanResult loop = scan(
      [&](const Variables& c, const Variables& x) -> ScanResult {
        return {{c[1], c[1] + x[0], c[2] + 1, logical_or(c[3], any(x[0] > 5))}, {x[0] / (c[2] + 1)}};
      },
      {0, 0, 0, 0}, {rows});
  CHECK(loop.carries[0].shape() == Shape{"width"});
  CHECK(loop.carries[3].dtype() == boolean);
  const auto [before, total, scaled] =
      compile({rows}, {loop.carries[0], loop.carries[1], loop.outputs[0]})(reals({1, 2, 4, 6}).reshaped({2, 2}));
  CHECK(before.to_vector<double>() == std::vector<double>{1, 2});
  CHECK(total.to_vector<double>() == std::vector<double>{5, 8});
  CHECK(scaled.to_vector<double>() == std::vector<double>{1, 2, 2, 3});
}

TEST_CASE("a loop of literals finds its graph in its lambdas, and an index becomes an integer", "[literals]") {
  const Graph graph;
  const Variable x = graph.constant(reals({1, 2, 4}).cast(float32));
  for (const DType counter : {int64, int32}) {
    const Variable count = graph.constant(Tensor::full(counter, {}, 3));
    const std::size_t nodes = graph.nodes().size();
    const Variables end = while_loop([&](const Variables& c) { return c[0] < count; },
                                     [&](const Variables& c) { return Variables{c[0] + 1, c[1] + x[c[0]]}; }, {0, 0});
    CHECK(graph.nodes().size() == nodes + 1);
    CHECK(end[0].dtype() == counter);
    CHECK(identical(eval(end[1]), Tensor::scalar(7.0F)));
  }
  const Variable two = x[1];
  const ScanResult powers =
      scan([&](const Variables& c, const Variables&) -> ScanResult { return {{c[0] * two}}; }, {1}, {}, {.length = 4});
  CHECK(elements_of(powers.carries[0]) == std::vector<double>{16});
  const Variables limited =
      while_loop([](const Variables&) { return 1; }, [](const Variables& c) { return Variables{c[0] + 1}; }, {two},
                 {.max_iterations = 3});
  CHECK(elements_of(limited[0]) == std::vector<double>{5});
}

TEST_CASE("a loop with literal carries reports its own errors, and leaves nothing behind", "[literals]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const auto is_small = [](const Variables& c) { return c[0] < 3; };
  CHECK_THROWS_WITH(while_loop(is_small, [](const Variables& c) { return Variables{c[0] + 1}; }, {0}),
                    says("no graph"));
  CHECK_THROWS_WITH(while_loop(is_small, [&](const Variables& c) { return Variables{c[0] + x[7]}; }, {0}),
                    says("index 7 is out of range"));
  CHECK(graph.variables().size() == 1);
}

TEST_CASE("a branch's literal takes the type and the shape of the other branch's result", "[literals]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"n"});
  const Variables chosen =
      cond(sum(x) > 0, [&] { return Variables{x * 2, 1, 0}; }, [&] { return Variables{0, -1, size_at(x, 0)}; });
  CHECK(chosen[1].dtype() == float32);
  CHECK(chosen[2].dtype() == int64);
  const Function f = compile({x}, chosen);
  CHECK(f(reals({1, 2}).cast(float32))[0].to_vector<double>() == std::vector<double>{2, 4});
  const auto [zeros, sign, count] = f(reals({-1, -2}).cast(float32)).unpack<3>();
  CHECK(zeros.to_vector<double>() == std::vector<double>{0, 0});
  CHECK(sign.item<double>() == -1);
  CHECK(count.item<int>() == 2);
  CHECK(cond(Variable(1) > 2, [] { return 1.0; }, [&] { return Variable(x); }).is_same(x));
}

}  // namespace dodiff::testing
