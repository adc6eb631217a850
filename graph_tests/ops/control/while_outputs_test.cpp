#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/error.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Rows = std::vector<std::vector<double>>;

// The elements of each result of a plan, which must agree with the interpreter.
Rows elements_of(const Variables& inputs, const Variables& outputs, const std::vector<Tensor>& values) {
  const std::vector<Tensor> planned = compile(inputs, outputs)(values);
  CHECK(close(planned, compile(inputs, outputs, {}, {.optimize = false})(values), 1e-12));
  Rows rows;
  rows.reserve(planned.size());
  for (const Tensor& result : planned) rows.push_back(result.cast(float64).to_vector<double>());
  return rows;
}

// Squares x until it reaches 100, and stacks the squares.
WhileResult squares_of(const Variable& x, const WhileOptions& options = {}) {
  return while_loop([](const Variables& c) { return sum(c[0]) < 100; },
                    [](const Variables& c) { return ScanResult{.carries = {c[0] * c[0]}, .outputs = {c[0] * c[0]}}; },
                    {x}, options);
}

Variables listed(const WhileResult& loop) { return {loop.carries[0], loop.outputs[0], loop.iterations}; }

TEST_CASE("a while loop stacks one row for each iteration, or as many as its limit", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  const auto from = [&](double start, const WhileOptions& options) {
    return elements_of({x}, listed(squares_of(x, options)), {Tensor::scalar(start)});
  };
  CHECK(from(2, {}) == Rows{{256}, {4, 16, 256}, {3}});
  CHECK(from(200, {}) == Rows{{200}, {}, {0}});
  CHECK(from(2, {.max_iterations = 5}) == Rows{{256}, {4, 16, 256, 0, 0}, {3}});
  CHECK(from(2, {.max_iterations = 2}) == Rows{{16}, {4, 16}, {2}});
  CHECK(from(1, {.max_iterations = 3}) == Rows{{1}, {1, 1, 1}, {3}});
  CHECK(from(2, {.max_iterations = 0}) == Rows{{2}, {}, {0}});
  CHECK(squares_of(x, {.max_iterations = 5}).outputs[0].shape() == Shape{5});
}

TEST_CASE("a while loop's limit and rows may have sizes that are known only later", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, GENERATE(Shape{"n"}, Shape{Dim::unknown()}));
  const Variable most = g.placeholder("most", int32, {});
  const std::vector values{Tensor({2}, std::vector{2.0, 1.0}), Tensor::scalar(std::int32_t{4})};
  CHECK(elements_of({x, most}, listed(squares_of(x, {.max_iterations = most})), values) ==
        Rows{{256, 1}, {4, 1, 16, 1, 256, 1, 0, 0}, {3}});
  CHECK(elements_of({x, most}, listed(squares_of(x, {.max_iterations = shape_of(x)})), values) ==
        Rows{{16, 1}, {4, 1, 16, 1}, {2}});
}

TEST_CASE("a while loop does not test its condition at the limit", "[while_outputs]") {
  const Graph g;
  const Variable tape = g.placeholder("tape", int64, {"n"});
  const Variable end = while_loop([&](const Variables& c) { return gather(tape, c[0]) > 0; },
                                  [](const Variables& c) { return Variables{c[0] + 1}; },
                                  {g.constant(Tensor::scalar(std::int64_t{0}))}, {.max_iterations = Dim("n")})[0];
  CHECK(elements_of({tape}, {end}, {Tensor({3}, Sizes{1, 1, 1})}) == Rows{{3}});
  CHECK(elements_of({tape}, {end}, {Tensor({3}, Sizes{1, 0, 1})}) == Rows{{1}});
}

TEST_CASE("a while loop's outputs are differentiated at every order", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  WhileOptions options{.checkpoint = GENERATE(false, true)};
  if (GENERATE(false, true)) options.max_iterations = 5;
  // x^2 + x^4 + x^8
  Variables orders{sum(squares_of(x, options).outputs[0])};
  for (int order = 0; order < 2; ++order) orders.push_back(grad(orders.back(), x));
  orders.push_back(jvp({orders[0]}, {x}, {x})[0]);
  CHECK(elements_of({x}, orders, {Tensor::scalar(2.0)}) == Rows{{276}, {1060}, {3634}, {2120}});
}

TEST_CASE("under vmap, each sample of a while loop has its own rows and count", "[while_outputs]") {
  const Graph g;
  const Variable xs = g.placeholder("xs", float64, {"batch"});
  const Tensor values({3}, std::vector{2.0, 200.0, 5.0});
  Variables results = vmap([](const Variables& x) { return listed(squares_of(x[0], {.max_iterations = 4})); }, {xs});
  results.push_back(grad(sum(results[1]), xs));
  CHECK(elements_of({xs}, results, {values}) ==
        Rows{{256, 200, 625}, {4, 16, 256, 0, 0, 0, 0, 0, 25, 625, 0, 0}, {3, 0, 2}, {1060, 0, 510}});
  CHECK_THROWS_WITH(vmap([](const Variables& x) { return squares_of(x[0]).outputs; }, {xs}), says("max_iterations"));
}

TEST_CASE("a while loop's outputs hold the draws that its carries saw", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  const auto step = [&](const Variables& c) {
    const Variable draw = random_uniform(g, float64, {});
    return ScanResult{.carries = {c[0] + draw}, .outputs = {draw}};
  };
  const WhileResult walk = while_loop([](const Variables& c) { return c[0] < 5; }, step, {x});
  const std::vector<Tensor> ends = compile({x}, {walk.carries[0], sum(walk.outputs[0])})(Tensor::scalar(0.0));
  CHECK(close(ends[0], ends[1], 1e-12));
}

TEST_CASE("a while loop with outputs is saved and exported", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  const bool is_limited = GENERATE(false, true);
  g.set_outputs(listed(squares_of(x, is_limited ? WhileOptions{.max_iterations = 4} : WhileOptions{})));
  const ScratchFolder folder;
  const std::string path = folder.path(GENERATE("loop.json", "loop.onnx"));
  path.ends_with(".json") ? save(g, path) : save_onnx(g, path);
  const Graph loaded = load(path);
  const Rows rows = elements_of({loaded["x"]}, loaded.outputs(), {Tensor::scalar(2.0)});
  CHECK(rows == (is_limited ? Rows{{256}, {4, 16, 256, 0}, {3}} : Rows{{256}, {4, 16, 256}, {3}}));
}

TEST_CASE("a while loop refuses a limit that is not one count", "[while_outputs]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  CHECK_THROWS_WITH(squares_of(x, {.max_iterations = -1}), says("max_iterations is -1"));
  CHECK_THROWS_WITH(squares_of(x, {.max_iterations = Sizes{1, 2}}), says("must be one integer"));
  CHECK_THROWS_WITH(squares_of(x, {.max_iterations = x}), says("must be one integer"));
}

}  // namespace
}  // namespace dodiff::testing
