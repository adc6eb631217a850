#include <optional>

#include "compiler/model.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("a call reads the values from before its updates", "[function][updates]") {
  const CompileOptions options{.optimize = GENERATE(true, false)};
  const std::int64_t size = GENERATE(3, 300);
  const Graph graph;
  const Tensor first = drawn({size, size}, 1);
  const Tensor second = drawn({size, size}, 2);
  const Variable a = graph.parameter("a", first);
  const Variable b = graph.state("b", second);
  const Variable row = select(a, 0, 1);
  // Among them are updates that may be written in place, and ones that only seem so.
  const std::vector<Variables> new_values{{b, a},
                                          {a + b, a - b},
                                          {a * 2, a * 2},
                                          {a, a + 1},
                                          {transpose(a), flip(b, 0) + 1},
                                          {a + transpose(a), b * sum(b)},
                                          {a - row, b + row},
                                          {matmul(a, b) + a, matmul(a, a) + b},
                                          {tanh(matmul(a, a)), b + tanh(a + 1)},
                                          {a + 1, (a + 1) * a + b}};
  for (const Variables& values : new_values) {
    INFO(&values - new_values.data());
    a.set_value(first);
    b.set_value(second);
    const Variables outputs{a, b, values[0], sum(a * values[1])};
    const Function with_outputs = compile({}, outputs, {{a, values[0]}, {b, values[1]}}, options);
    const Function alone = compile({}, {}, {{a, values[0]}, {b, values[1]}}, options);
    const Tensors expected = eval(outputs);
    Tensors next = eval(values);
    const Results results = with_outputs();
    CHECK(close({a.value(), b.value()}, next, 1e-9));
    next = eval(values);
    alone();
    CHECK(close({a.value(), b.value()}, next, 1e-9));
    CHECK(close(results, expected, 1e-9));
  }
}

TEST_CASE("a stored value shares no memory with inputs or results", "[function][updates]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2});
  const Variable w = graph.state("w", reals({0, 0}));
  const Function store = compile({x}, {x, x, w}, {{w, x}}, {.optimize = GENERATE(true, false)});
  const Tensor given = reals({1, 2});
  const Results results = store(given);
  given.data<double>()[0] = 7;
  results[0].data<double>()[1] = 8;
  CHECK(same_bits(w.value(), reals({1, 2})));
  CHECK(same_bits(results, {reals({1, 8}), reals({1, 2}), reals({0, 0})}));

  // A result that is kept is never used again, however many calls follow.
  const Tensor kept = store(reals({3, 4}))[0].rows(0, 1);
  for (int call = 0; call < 10; ++call) store(reals({5, 6}));
  CHECK(same_bits(kept, reals({3})));
}

TEST_CASE("a call that throws updates nothing", "[function][updates]") {
  const Graph graph;
  const Variable index = graph.placeholder("index", int64, {"n"});
  const Variable a = graph.parameter("a", reals({1, 2}));
  const Variable b = graph.parameter("b", reals({3, 4}));
  const Variable early = a + 1;
  const Variable late = gather(b, index).named("late");
  const Function step = compile({index}, {}, {{a, early}, {b, late}}, {.optimize = GENERATE(true, false)});
  CHECK_THROWS_WITH(step(integers({0, 5})), says("late") && says("5"));
  CHECK_THROWS_WITH(step(integers({0})), says("\"b\" float64[2] cannot be updated to float64[1]"));
  CHECK(same_bits({a.value(), b.value()}, {reals({1, 2}), reals({3, 4})}));
  step(integers({1, 0}));
  CHECK(same_bits({a.value(), b.value()}, {reals({2, 3}), reals({4, 3})}));
}

TEST_CASE("a call that throws uses up no random draw", "[function][updates]") {
  const Graph graph;
  const Variable index = graph.placeholder("index", int64, {1});
  const Function draw =
      compile({index}, {gather(random_uniform(graph, float64, 2), index)}, {}, {.optimize = GENERATE(true, false)});
  const Tensors expected{draw(integers({0}))[0], draw(integers({0}))[0], draw(integers({0}))[0]};
  graph.set_seed(0);
  for (const Tensor& value : expected) {
    CHECK_THROWS(draw(integers({2})));
    CHECK_THROWS(draw(reals({0})));
    CHECK(same_bits(draw(integers({0}))[0], value));
  }
}

TEST_CASE("a graph and its functions share their cells", "[function][updates]") {
  std::optional<Graph> graph = Graph();
  std::optional<Variable> w = graph->parameter("w", reals({1}));
  const Function read = compile({}, {*w * 10});
  const Function step = compile({}, {}, {{*w, *w + 1}});
  CHECK(eval(*w * 10).item<double>() == 10);
  step();
  CHECK(read()[0].item<double>() == 20);
  CHECK(eval(*w * 10).item<double>() == 20);
  w->set_value(reals({5}));
  w.reset();
  graph.reset();
  step();
  CHECK(read()[0].item<double>() == 60);
}

}  // namespace dodiff::testing
