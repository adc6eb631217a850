#include "transforms/sparsity/reroll.hpp"

#include <random>

#include "support/catch.hpp"
#include "transforms/sparsity/checks.hpp"

namespace dodiff::testing {
namespace {

// The constraints and the cost of a pendulum's trajectory, with nodes for each stage.
Variables pendulum_by_loop(const Variable& x, const Variable& gravity, int stages) {
  const auto at = [&](int stage, int part) { return select(x, 0, (3 * stage) + part); };
  Variables defects;
  Variable cost = square(at(stages, 0));
  for (int k = 0; k < stages; ++k) {
    const double step = 0.1 + (0.001 * k);
    defects.push_back(at(k + 1, 0) - at(k, 0) - step * at(k, 1));
    defects.push_back(at(k + 1, 1) - at(k, 1) - step * (at(k, 2) - gravity * sin(at(k, 0))));
    cost = cost - (at(k, 2) * at(k, 2) - step) + pow(at(k, 0), 2 + (k % 2));
  }
  return {stack(defects), cost};
}

// Repeats one random stage on picks from x, and gathers the results in the ways that users do.
Variables random_stages(const Variable& x, std::uint32_t seed) {
  const Graph g = x.graph();
  const Variable weights = drawn(g, {12, 2});
  const std::int64_t size = x.shape()[0].size();
  Variables results;
  Variables rows;
  Variable total = slice(x, 0, 2);
  std::mt19937 places(seed);
  for (int stage = 0; stage < 20; ++stage) {
    std::mt19937 random(seed);
    const auto start = [&] { return static_cast<std::int64_t>(places() % (size - 4)); };
    const std::int64_t first = start();
    Variables values{slice(x, first, first + 2), flip(slice(x, stage, stage + 4, 0, 2), 0), select(x, 0, start()),
                     select(weights, 0, stage % 12), total};
    if (seed % 4 != 0) values.pop_back();
    for (int step = 0; step < 10; ++step) {
      const Variable a = values[random() % values.size()];
      const Variable b = values[random() % values.size()];
      const auto product = [&] { return Variables{a * b}; };
      switch (random() % 9) {
        case 0: values.push_back(a * b); break;
        case 1: values.push_back(a + b); break;
        case 2: values.push_back(sin(a) * (0.1 * (stage % 3))); break;
        case 3: values.push_back(where(a > 0, a, b)); break;
        case 4: values.push_back(stack({sum(a), mean(b)})); break;
        case 5: values.push_back(tanh(a) - stop_gradient(b)); break;
        case 6: values.push_back(select(transpose(stack({a, a * a})), 0, 1)); break;
        case 7: values.push_back(a * gather(x, g.constant(integers({start(), start()})))); break;
        default: values.push_back(cond(sum(a) > 0, product, [&] { return Variables{a - b}; })[0]);
      }
    }
    results.push_back(values.back());
    rows.push_back(broadcast_to(values[values.size() - 2], 2));
    const Variable term = tanh(rows.back() + values[values.size() - 3]);
    total = stage % 3 == 0 ? term - total : total + term;
  }
  results.push_back(stack(rows, seed % 2));
  results.push_back(total);
  return results;
}

}  // namespace

TEST_CASE("the derivatives of a C++ loop have as many nodes for any number of stages", "[sparse]") {
  std::vector<std::size_t> added;
  for (const int stages : {20, 60}) {
    const Graph g;
    const Variable x = drawn(g, {3 * (stages + 1)});
    const Variable gravity = drawn(g, {});
    const Variables ys = pendulum_by_loop(x, gravity, stages);
    const std::size_t before = g.nodes().size();
    const SparseDerivative hessian = sparse_hessian(ys, x);
    added.push_back(g.nodes().size() - before);
    CHECK(hessian.pattern.nonzeros() == (2 * stages) + 1);
    CHECK(matches_dense(ys, {x}));
    CHECK(check_gradients(hessian.values, {x, gravity}, {}, {.max_elements = 4}).passed);
    g.verify();
  }
  CHECK(added[0] == added[1]);
}

TEST_CASE("many scalar xs are rerolled too", "[sparse]") {
  const Graph g;
  Variables xs{drawn(g, {})};
  Variables ys;
  for (int i = 0; i < 70; ++i) {
    xs.push_back(drawn(g, {}));
    ys.push_back(100 * square(xs[i + 1] - square(xs[i])));
  }
  CHECK(sparsity::reroll(ys, xs).has_value());
  CHECK(equals_dense(sparse_jacobian(ys, xs), dense_jacobian(ys, xs)));
}

TEST_CASE("a rerolled square of a norm is smooth at zero", "[sparse]") {
  const Graph g;
  const Variable x = g.parameter("x", Tensor::zeros(float64, {160}));
  Variables ys;
  for (int i = 0; i < 160; i += 2) {
    const Variable length = norm2(slice(x, i, i + 2));
    ys.push_back(i % 3 == 0 ? square(length) : i % 3 == 1 ? length * length : pow(length, 2));
  }
  CHECK(sparsity::reroll(ys, {x}).has_value());
  CHECK(equals_dense(sparse_hessian(ys, x), 2 * one_hot(arange(g, 160), 160, float64)));
}

TEST_CASE("rerolling keeps the values and derivatives of random stages", "[sparse][random]") {
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    INFO("seed " << seed);
    const Graph g;
    const Variable x = drawn(g, {24});
    const Variables ys = random_stages(x, seed);
    const std::optional<sparsity::Rerolled> rerolled = sparsity::reroll(ys, {x});
    REQUIRE(rerolled.has_value());
    CHECK(close(eval(rerolled->y), eval(as_vector(ys))));
    CHECK(equals_dense(sparse_jacobian(ys, x), dense_jacobian(ys, {x})));
  }
}

}  // namespace dodiff::testing
