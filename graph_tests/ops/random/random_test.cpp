#include "dodiff/ops/random.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "dodiff/compile.hpp"
#include "dodiff/error.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/random/random.hpp"
#include "ops/support/lines.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kSample = 20000;

Line drawn(const Variable& draws) { return eval(draws).to_vector<double>(); }

// Kolmogorov's statistic, scaled so that a true sample exceeds 1.95 once in a thousand.
double misfit(Line sample, const std::function<double(double)>& distribution) {
  std::ranges::sort(sample);
  const auto count = static_cast<double>(sample.size());
  double worst = 0;
  double below = 0;
  for (const double value : sample) {
    const double expected = distribution(value) * count;
    worst = std::max({worst, expected - below, below + 1 - expected});
    ++below;
  }
  return worst / std::sqrt(count);
}

// The correlation, in standard errors of that of independent samples.
double dependence(const Line& a, const Line& b) {
  const auto count = static_cast<double>(a.size());
  return std::abs((dot(a, b) / count) - (average(a) * average(b))) * std::sqrt(count / (spread(a, 0) * spread(b, 0)));
}

}  // namespace

TEST_CASE("the generator gives Philox4x32-10's published answers", "[random]") {
  using kernels::RandomWords;
  constexpr std::uint64_t kOnes = ~std::uint64_t{0};
  for_each_instruction_set([] {
    CHECK(kernels::philox({0, 0}, 0) == RandomWords{0xe169c58d6627e8d5, 0x9b00dbd8bc57ac4c});
    CHECK(kernels::philox({kOnes, kOnes}, kOnes) == RandomWords{0x41c83b0e408f276d, 0x6d5451fda20bc7c6});
    CHECK(kernels::philox({0x85a308d3243f6a88, 0x0370734413198a2e}, 0x299f31d0a4093822) ==
          RandomWords{0x94fdccebd16cfe09, 0x24126ea15001e420});
  });
}

TEST_CASE("draws have their distributions", "[random]") {
  const DType dtype = GENERATE(float32, float64);
  const Graph graph;
  CHECK(misfit(drawn(random_uniform(graph, dtype, kSample, -1, 3)), [](double x) { return (x + 1) / 4; }) < 1.95);
  const Line normal = drawn(random_normal(graph, dtype, kSample, 5, 2));
  CHECK(misfit(normal, [](double x) { return std::erfc((5 - x) / (2 * std::numbers::sqrt2)) / 2; }) < 1.95);
  CHECK(spread(normal, 1) == Approx(4).margin(4 * 4 * std::sqrt(2.0 / kSample)));

  for (const double probability : {0.0, 5e-4, 0.3, 1.0}) {
    const Line events = drawn(random_bernoulli(graph, dtype, kSample, probability));
    CHECK(std::ranges::count(events, 0) + std::ranges::count(events, 1) == kSample);
    CHECK(std::abs(average(events) - probability) <= 4 * std::sqrt(probability * (1 - probability) / kSample));
  }
}

TEST_CASE("uniform draws stay below 1 in every type", "[random]") {
  const DType dtype = GENERATE(float16, bfloat16, float32, float64);
  const Line draws = drawn(random_uniform(Graph(), dtype, kSample));
  CHECK(std::ranges::min(draws) >= 0);
  CHECK(std::ranges::max(draws) < 1);
  CHECK(average(draws) == Approx(0.5).margin(0.01));
}

TEST_CASE("draws are independent between nodes, runs, seeds and neighbours", "[random]") {
  const bool optimize = GENERATE(false, true);
  const Graph graph;
  const Variables nodes{random_normal(graph, float32, kSample), random_normal(graph, float32, kSample)};
  const Function function = compile({}, nodes, {}, {.optimize = optimize});
  const Results first = function();
  const Line draws = first[0].to_vector<double>();
  CHECK(dependence(draws, first[1].to_vector<double>()) < 4);
  CHECK(dependence(draws, function()[0].to_vector<double>()) < 4);
  graph.set_seed(1);
  CHECK(dependence(draws, function()[0].to_vector<double>()) < 4);
  for (const int lag : {1, 2, 16, 32, 64}) {
    Line later = draws;
    std::ranges::rotate(later, later.begin() + lag);
    CHECK(dependence(draws, later) < 4);
  }
}

TEST_CASE("a seed gives the same draws however they are run", "[random]") {
  const Graph graph;
  const Variables draws{random_normal(graph, float32, {300, 1001}), random_uniform(graph, float64, 100003),
                        random_bernoulli(graph, boolean, 100003)};
  graph.set_seed(42);
  const Tensors first = eval(draws, {}, {.threads = 1});
  const Tensors second = eval(draws, {}, {.threads = 1});
  CHECK_FALSE(identical(first[0], second[0]));
  for (const int threads : {1, 2, 5}) {
    CAPTURE(threads);
    graph.set_seed(42);
    CHECK(same_bits(eval(draws, {}, {.threads = threads}), first));
    CHECK(same_bits(compile({}, draws, {}, {.threads = threads})(), second));
  }
}

TEST_CASE("an element's draw does not depend on how many are drawn", "[random]") {
  const Graph graph;
  const Variable count = graph.placeholder("count", int64, {1});
  const Function function = compile({count}, {random_normal(graph, float32, count)});
  const Tensor many = function(Tensor({1}, Sizes{1000}))[0];
  graph.set_seed(0);
  CHECK(same_bits(function(Tensor({1}, Sizes{37}))[0], many.rows(0, 37)));
}

TEST_CASE("a saved graph goes on from where its compiled function had got", "[random]") {
  const Graph graph;
  const Function function = compile({}, {random_uniform(graph, float32, 9).named("draws")});
  graph.set_seed(~std::uint64_t{0});
  function();
  const Graph loaded = from_json(to_json(graph));
  for (int run = 0; run < 2; ++run) CHECK(same_bits(eval(loaded["draws"]), function()[0]));
}

TEST_CASE("the backward pass sees the forward pass's draws", "[random]") {
  const bool optimize = GENERATE(false, true);
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::full(float64, {200}, 1));
  // Each is linear in x, so at 1 it equals its gradient.
  for (const Variable& y :
       {dropout(x, 0.5), random_normal(graph, float64, 200, 0, x), random_uniform(graph, float64, 200, 0, x)}) {
    const Function function = compile({}, {y, grad(y, x)}, {}, {.optimize = optimize});
    const Results first = function();
    const Results second = function();
    CHECK(close(first[1], first[0]));
    CHECK(close(second[1], second[0]));
    CHECK_FALSE(identical(first[0], second[0]));
  }
}

TEST_CASE("dropout scales what it keeps, at a rate that may be fed", "[random]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch"});
  const Variable rate = graph.placeholder("rate", float32, {});
  const Variable fed = dropout(x, rate);
  const Function function = compile({x, rate}, {dropout(x, 0.25), fed, dropout(x, 1), grad(fed, x)});
  const Tensor threes = Tensor::full(float32, {kSample}, 3);
  const Results results = function(threes, Tensor::scalar(0.25F));
  for (const Tensor& result : {results[0], results[1]}) {
    const Line kept = result.to_vector<double>();
    CHECK(std::ranges::count(kept, 0) + std::ranges::count(kept, 4) == kSample);
    CHECK(average(kept) == Approx(3).margin(4 * std::sqrt(3.0 / kSample)));
  }
  const Tensor zeros = Tensor::zeros(float32, {kSample});
  CHECK(close(results[2], zeros));
  CHECK(close(function(threes, Tensor::scalar(1.0F))[3], zeros));
  CHECK(same_bits(function(threes, Tensor::scalar(0.0F))[1], threes));
  CHECK(dropout(x, 0).is_same(x));
}

TEST_CASE("random ops name what is wrong, and leave the graph as it was", "[random]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {3});
  const Variable count = graph.placeholder("count", int32, {});
  const std::string before = to_json(graph);
  CHECK_THROWS_WITH(random_uniform(graph, int32, 3), says("must be floating"));
  CHECK_THROWS_WITH(random_uniform(graph, float32, 3, 2, 1), says("low 2 is above high 1"));
  CHECK_THROWS_WITH(random_uniform(graph, float64, 3, x), says("must have the type float64"));
  CHECK_THROWS_WITH(random_uniform(Graph(), float32, 3, x), says("another graph"));
  CHECK_THROWS_WITH(random_normal(graph, float32, 3, 0, -1), says("negative"));
  CHECK_THROWS_WITH(random_normal(graph, float32, 3, INFINITY), says("not finite"));
  CHECK_THROWS_WITH(random_bernoulli(graph, boolean, 3, 1.5), says("from 0 to 1"));
  CHECK_THROWS_WITH(dropout(count, 0.5), says("floating"));
  CHECK_THROWS_AS(random_normal(graph, float32, -2), Error);
  CHECK_THROWS_WITH(random_uniform(graph, float32, 4, x), says("broadcast"));
  CHECK_THROWS_WITH(random_normal(graph, float32, 4, 0, x), says("broadcast"));
  CHECK_THROWS_WITH(random_bernoulli(graph, boolean, 4, x), says("broadcast"));
  CHECK(to_json(graph) == before);

  // Nor has a mistake used up a stream.
  CHECK(same_bits(eval(random_uniform(graph, float32, 3)), eval(random_uniform(Graph(), float32, 3))));
}

TEST_CASE("a parameter larger than the draws is an error, since its elements would share them", "[random]") {
  const Graph graph;
  const Variable wide = graph.placeholder("wide", float32, {2, 3});
  CHECK_THROWS_WITH(random_normal(graph, float32, 3, wide), says("\"wide\" float32[2, 3]"));
  CHECK_THROWS_WITH(random_uniform(graph, float32, {1, 3}, 0, wide), says("\"wide\" float32[2, 3]"));
  CHECK_THROWS_WITH(random_bernoulli(graph, boolean, 3, wide), says("\"wide\" float32[2, 3]"));
  CHECK_THROWS_WITH(dropout(select(wide, 0, 0), wide), says("\"wide\" float32[2, 3]"));
}

}  // namespace dodiff::testing
