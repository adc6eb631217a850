#include "dodiff/control_flow.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "dodiff/compile.hpp"
#include "dodiff/error.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

using Tensors = std::vector<Tensor>;

Tensor list(const std::vector<double>& values) { return {{std::ssize(values)}, values}; }
Tensor count(std::int64_t value) { return Tensor::scalar(value); }

// Runs a plan, and checks that the interpreter agrees.
Tensors run(const Variables& inputs, const Variables& outputs, const Tensors& values) {
  inputs.front().graph().set_seed(1);
  Tensors planned = compile(inputs, outputs)(values);
  inputs.front().graph().set_seed(1);
  CHECK(close(planned, compile(inputs, outputs, {}, {.optimize = false})(values), 1e-12));
  return planned;
}

// Squares x until it reaches 100.
Variable square_until_large(const Variable& x, const WhileOptions& options = {}) {
  return while_loop([](const Variables& c) { return c[0] < 100; },
                    [](const Variables& c) { return Variables{c[0] * c[0]}; }, {x}, options)[0];
}

TEST_CASE("a loop whose trips depend on the data is differentiated at every order", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {});
  Variables orders{square_until_large(x, {.checkpoint = GENERATE(false, true)})};
  for (int order = 0; order < 3; ++order) orders.push_back(grad(orders.back(), x));
  orders.push_back(jvp({orders[0]}, {x}, {ones_like(x)})[0]);
  const auto at = [&](double value) {
    std::vector<double> results;
    for (const Tensor& result : run({x}, orders, {Tensor::scalar(value)})) results.push_back(result.item<double>());
    return results;
  };
  CHECK(at(2) == std::vector<double>{256, 1024, 3584, 10752, 1024});
  CHECK(at(4) == std::vector<double>{256, 256, 192, 96, 256});
  CHECK(at(200) == std::vector<double>{200, 1, 0, 0, 1});
}

TEST_CASE("each sample of a batch makes its own number of trips", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {"batch"});
  const auto orders = [](const Variables& sample) {
    const Variable y = square_until_large(sample[0]);
    const Variable slope = grad(y, sample[0]);
    return Variables{y, slope, grad(slope, sample[0])};
  };
  Variables outputs = vmap(orders, {x});
  outputs.push_back(grad(outputs[0], x));
  outputs.push_back(grad(outputs[1], x));
  const Tensor slopes = list({1024, 1, 256});
  const Tensor curvatures = list({3584, 0, 192});
  CHECK(close(run({x}, outputs, {list({2, 200, 4})}), {list({256, 200, 256}), slopes, curvatures, slopes, curvatures},
              0));
  CHECK(run({x}, outputs, {list({})})[2].shape() == Sizes{0});
}

TEST_CASE("a scan's length may be a name or a variable", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {"time"});
  const Variable n = g.placeholder("n", int64, {});
  const bool checkpoint = GENERATE(false, true);
  const auto power = [&](const Variables& c, const Variables& /*none*/) {
    return ScanResult{.carries = {c[0] * x}, .outputs = c};
  };
  const ScanResult named = scan(power, {x}, {}, {.length = Dim("time"), .checkpoint = checkpoint});
  CHECK(named.outputs[0].shape() == Shape{"time", "time"});
  const ScanResult fed = scan(power, {x}, {}, {.length = n, .checkpoint = checkpoint});
  CHECK(close(run({x, n}, {named.carries[0], grad(named.carries[0], x), fed.carries[0], grad(fed.outputs[0], x)},
                  {list({2, 3}), count(3)}),
              {list({8, 27}), list({12, 27}), list({16, 81}), list({17, 34})}, 0));

  const Variable counts = g.placeholder("counts", int64, {2});
  const auto digits = [&](const Variables& sample) {
    const auto append = [](const Variables& c, const Variables& /*none*/, const Variable& index) {
      return ScanResult{.carries = {c[0] * 10 + cast(index, float64)}};
    };
    const Variable y =
        scan(append, {sample[0]}, {}, {.length = sample[1], .reverse = true, .checkpoint = checkpoint}).carries[0];
    return Variables{y, grad(y, sample[0])};
  };
  CHECK(close(run({x, counts}, vmap(digits, {x, counts}), {list({7, 8}), Tensor({2}, Sizes{3, 0})}),
              {list({7210, 8}), list({1000, 1})}, 0));
}

TEST_CASE("branches and loops nest, and capture from any depth", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {3, 2});
  const Variable w = g.parameter("w", list({0.7, -0.4}));
  const auto outer = [&](const Variables& c, const Variables& row) {
    const auto repeated = [&] {
      return while_loop([&](const Variables& d) { return d[1] < 2; },
                        [&](const Variables& d) { return Variables{sin(d[0] * w + row[0]), d[1] + 1}; },
                        {c[0], g.constant(count(0))})[0];
    };
    const auto block = [&] { return checkpoint([&](const Variables& d) { return Variables{tanh(d[0]) * w}; }, c)[0]; };
    const Variable next = cond(sum(row[0]) > 0, repeated, block);
    return ScanResult{.carries = {next}, .outputs = {next * row[0]}};
  };
  const Variable y = scan(outer, {w}, {x}).outputs[0];
  const Tensor rows({3, 2}, std::vector{0.5, 0.3, -1.0, 0.2, 0.9, -0.1});
  const GradientCheck check = check_gradients(y, {x, w}, {{x, rows}}, {.order = 3});
  INFO(to_string(check));
  CHECK(check.passed);
  CHECK(check.skipped == 0);
  const Variable by_rows = jacobian(y, w, JacobianMode::reverse);
  const Tensors results = run({x}, {by_rows, jacobian(y, w, JacobianMode::forward), hessian(y, w)}, {rows});
  CHECK(close(results[0], results[1], 1e-12));
}

TEST_CASE("only the branch taken runs", "[control_flow]") {
  const Graph g;
  const Variable table = g.placeholder("table", float64, {"size"});
  const Variable index = g.placeholder("index", int64, {});
  const auto look_up = [&](const Variables& i) {
    return Variables{
        cond(i[0] < size_at(table, 0), [&] { return log(gather(table, i[0])); }, [&] { return sum(table); })};
  };
  const Variable y = look_up({index})[0];
  CHECK(close(run({table, index}, {y, grad(y, table)}, {list({0, 2}), count(5)}), {Tensor::scalar(2.0), list({1, 1})},
              0));

  const Variable indices = g.placeholder("indices", int64, {3});
  const Variable ys = vmap(look_up, {indices})[0];
  CHECK(close(run({table, indices}, {ys, grad(ys, table)}, {list({0, 2}), Tensor({3}, Sizes{5, 1, 9})}),
              {list({2, std::log(2.0), 2}), list({2, 2.5})}, 1e-15));

  // The first branch has no meaning for an empty table.
  const Variable first = cond(index > 0, [&] { return select(table, 0, 0); }, [&] { return sum(table); });
  CHECK(run({table, index}, {first}, {list({}), count(0)})[0].item<double>() == 0);
  CHECK_THROWS_AS(compile({table, index}, {first})(list({}), count(1)), Error);
}

TEST_CASE("sizes inside a branch or a loop may depend on the data", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {2, 3});
  const auto positives = [](const Variables& /*none*/, const Variables& row) {
    return ScanResult{.outputs = {sum(exp(boolean_mask(row[0], row[0] > 0)))}};
  };
  const Variable sums = scan(positives, {}, {x}).outputs[0];
  const Variable kept = cond(sum(x) > 0, [&] { return boolean_mask(x, x > 0); }, [&] { return flatten(x, 0); });
  const double e = std::numbers::e;
  const Tensor value({2, 3}, std::vector<double>{1, -1, 1, 0, 1, 0});
  CHECK(close(run({x}, {sums, flatten(grad(sums, x), 0), kept, flatten(grad(kept, x), 0)}, {value}),
              {list({2 * e, e}), list({e, 0, e, 0, e, 0}), list({1, 1, 1}), list({1, 0, 1, 0, 1, 0})}, 1e-15));
}

TEST_CASE("draws differ from step to step, and are the same in a gradient", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {3});
  const auto noisy = [&](const Variables& c) { return Variables{c[0] * random_uniform(g, float64, {3}, 1, 2)}; };
  const auto step = [&](const Variables& c, const Variables& /*none*/) {
    const Variables next = noisy(c);
    return ScanResult{.carries = next, .outputs = {next[0] / c[0]}};
  };
  const ScanResult plain = scan(step, {x}, {}, {.length = 7});
  const auto is_small = [](const Variables& c) { return sum(c[0]) < 50; };
  const Variables products{plain.carries[0], scan(step, {x}, {}, {.length = 7, .checkpoint = true}).carries[0],
                           while_loop(is_small, noisy, {x})[0],
                           while_loop(is_small, noisy, {x}, {.checkpoint = true})[0], checkpoint(noisy, {x})[0]};
  for (const Variable& y : products) {
    const Tensors results = run({x}, {y, grad(y, x)}, {list({1, 1, 1})});
    CHECK(close(results[0], results[1], 1e-13));
  }
  std::vector<double> draws = run({x}, plain.outputs, {list({1, 1, 1})})[0].to_vector<double>();
  std::ranges::sort(draws);
  CHECK(std::ranges::adjacent_find(draws, [](double a, double b) { return b - a < 1e-9; }) == draws.end());
}

TEST_CASE("checkpoints change no draw", "[control_flow]") {
  const auto draws = [](const ScanOptions& options) {
    const Graph g;
    const auto step = [&](const Variables& /*carries*/, const Variables& /*slices*/) {
      return ScanResult{.outputs = {random_normal(g, float64, {2})}};
    };
    return eval(scan(step, {}, {arange(g, 11)}, options).outputs[0]);
  };
  CHECK(same_bits(draws({.checkpoint = true}), draws({})));
}

TEST_CASE("a custom gradient replaces the function's own", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {2});
  const Variable scale = g.parameter("scale", Tensor::scalar(3.0));
  const auto straight_through = [&](const Variables& /*x*/, const Variables& /*y*/, const Variables& cotangents) {
    return Variables{cotangents[0] * scale};
  };
  const Variable y =
      custom_gradient([](const Variables& a) { return Variables{round(a[0])}; }, straight_through, {x})[0];
  CHECK(close(run({x}, {y, grad(y * y, x), grad(y, scale)}, {list({0.8, 2.1})}),
              {list({1, 2}), list({6, 12}), Tensor::scalar(0.0)}, 0));

  const Variable z =
      custom_gradient([&](const Variables& a) { return Variables{a[0] * scale}; }, straight_through, {x})[0];
  CHECK_NOTHROW(grad(z, x));
  CHECK_THROWS_WITH(grad(z, scale), says("its function captures \"scale\""));
}

TEST_CASE("mistakes in control flow are named, and leave the graph as it was", "[control_flow]") {
  const Graph g;
  const Variable x = g.placeholder("x", float32, {4, 3});
  const Variable flag = g.placeholder("flag", boolean, {});
  const Variable flags = g.placeholder("flags", boolean, {2});
  const auto same = [&] { return Variable(x); };
  const auto keep = [](const Variables& c, const Variables& /*slices*/) { return ScanResult{.carries = c}; };
  const auto holds = [&](const Variables& /*carries*/) { return Variable(flag); };
  const auto unchanged = [](const Variables& c) { return c; };

  CHECK_THROWS_WITH(cond(flags, same, same), says("the predicate \"flags\" bool[2] must have one element"));
  CHECK_THROWS_WITH(cond(x, same, same), says("must be bool"));
  CHECK_THROWS_WITH(cond(flag, same, [&] { return sum(x, 0); }),
                    says("result 0 is float32[4, 3] in the then branch, but float32[3] in the else branch"));
  CHECK_THROWS_WITH(cond(flag, [&] { return Variables{x, x}; }, [&] { return Variables{x}; }), says("gives 2 results"));
  CHECK_THROWS_WITH(while_loop(holds, [](const Variables& c) { return Variables{cast(c[0], float64)}; }, {x}),
                    says("carry 0 starts as \"x\" float32[4, 3], but the body makes it float64[4, 3]"));
  CHECK_THROWS_WITH(while_loop(holds, [](const Variables& c) { return Variables{c[0], c[0]}; }, {x}),
                    says("has 1 carries, but its body gives 2"));
  CHECK_THROWS_WITH(while_loop([](const Variables& c) { return c[0] > 0; }, unchanged, {x}),
                    says("must have one element"));
  CHECK_THROWS_WITH(scan(keep, {x}, {}), says("a length is needed"));
  CHECK_THROWS_WITH(scan(keep, {x}, {}, {.length = -1}), says("the length -1 is negative"));
  CHECK_THROWS_WITH(scan(keep, {x}, {x, flags}, {.checkpoint = true}),
                    says("\"flags\" bool[2] has 2 positions, but the loop has 4"));
  CHECK_THROWS_WITH(scan(keep, {x}, {flag}), says("\"flag\" bool[] has no axis"));
  const auto too_small = [](const Variables& /*x*/, const Variables& /*y*/, const Variables& c) {
    return Variables{sum(c[0])};
  };
  CHECK_THROWS_WITH(custom_gradient(unchanged, too_small, {x}), says("the gradient of argument 0"));
  CHECK(g.variables().size() == 3);

  Variable leaked;
  cond(flag, [&] { return leaked = x + 1; }, same);
  CHECK_THROWS_WITH(leaked + 1, says("is used after it"));

  const Variable a = g.placeholder("a", float32, {"n"});
  const Variable b = g.placeholder("b", float32, {"m"});
  const auto pair_up = [](const Variables& /*none*/, const Variables& s) {
    return ScanResult{.outputs = {s[0] + s[1]}};
  };
  const Function zipped = compile({a, b}, scan(pair_up, {}, {a, b}, {.checkpoint = GENERATE(false, true)}).outputs);
  CHECK_THROWS_AS(zipped(Tensor::zeros(float32, {4}), Tensor::zeros(float32, {5})), Error);
}

}  // namespace
}  // namespace dodiff::testing
