#include <cmath>
#include <functional>
#include <map>

#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

using Normalisation = std::function<Variable(const Variable& x)>;

// Each takes [2, 2, 18], has no epsilon, and so gives the same for any multiple of x.
std::map<std::string, Normalisation> normalisations() {
  const auto all = [](const Variable& x, std::int64_t size, double value) {
    return full(x.graph(), x.dtype(), size, value);
  };
  return {
      {"layer_norm", [=](auto& x) { return layer_norm(x, all(x, 18, 2), all(x, 18, 1), {.epsilon = 0}); }},
      {"broadcast layer_norm", [=](auto& x) { return layer_norm(x, all(x, 1, 2), all(x, 1, 1), {.epsilon = 0}); }},
      {"rms_norm", [=](auto& x) { return rms_norm(x, all(x, 18, 2), {.epsilon = 0}); }},
      {"group_norm", [=](auto& x) { return group_norm(x, 1, all(x, 2, 2), all(x, 2, 1), {.epsilon = 0}); }},
      {"instance_norm",
       [=](auto& x) {
         return instance_norm(x, all(x, 18, 2), all(x, 18, 1), {.epsilon = 0, .channels_last = true}) * 1e-3 +
                instance_norm(x, all(x, 2, 2), all(x, 2, 1), {.epsilon = 0});
       }},
      {"batch_norm_training",
       [=](auto& x) {
         const Variable one = all(x, 2, 1);
         return batch_norm_training(x, one, one, one, one, {.epsilon = 0}).output;
       }},
      {"standardize", [](auto& x) { return standardize(x, -1); }},
      {"cosine_similarity", [](auto& x) { return cosine_similarity(x, flip(x, 0), -1, true) * ones_like(x); }},
  };
}

TEST_CASE("normalisations are right where squares overflow or underflow", "[extremes]") {
  const auto [dtype, exponent] = GENERATE(std::pair{float32, 85}, std::pair{float32, 120}, std::pair{float32, -85},
                                          std::pair{float64, 700}, std::pair{float64, -700});
  const double factor = std::ldexp(1.0, exponent);
  for (const auto& [name, normalise] : normalisations()) {
    CAPTURE(name, exponent);
    const Graph graph;
    const Variable x = stored(graph, Tensor::normal(dtype, {2, 2, 18}, 1));
    const Variable cotangent = graph.constant(Tensor::normal(dtype, {2, 2, 18}, 2));
    const Variable usual = normalise(x);
    const Variable extreme = normalise(x * factor);
    CHECK(comes_to(extreme, eval(usual).to_vector<double>(), 1e-5));
    CHECK(comes_to(grad(extreme, x, cotangent), eval(grad(usual, x, cotangent)).to_vector<double>(), 1e-4));
  }
}

TEST_CASE("a float32 mean is right where the sum overflows", "[extremes]") {
  for_each_instruction_set([] {
    const Graph graph;
    const Variable x = stored(graph, Tensor::full(float32, {40, 19}, 3e38));
    CHECK(comes_to(mean(x) / 1e38, {3}, 1e-5));
    CHECK(comes_to(mean(-x, 0) / 1e38, std::vector<double>(19, -3), 1e-5));
    CHECK(comes_to(mean(abs(x), 1) / 1e38, std::vector<double>(40, 3), 1e-5));
    const Variable pair = stored(graph, float32, {2, 1}, {2e38, 3e38});
    const Variable one = full(graph, float32, 1, 1);
    CHECK(comes_to(batch_norm_training(pair, one, one, one, one).output, {0, 2}, 1e-5));
  });
}

TEST_CASE("layer norm treats each row on its own, over the whole range", "[extremes]") {
  for_each_instruction_set([] {
    const Graph graph;
    const Variable x = stored(graph, float32, {5, 2}, {-1e25, 1e25, 1, 3, -3e38, 3e38, 1e30, 1e30, 0, 1e-30});
    const Variable scale = full(graph, float32, 2, 1);
    CHECK(comes_to(layer_norm(x, scale, zeros_like(scale)), {-1, 1, -1, 1, -1, 1, 0, 0, 0, 0}, 1e-5));
    CHECK(comes_to(layer_norm(x, scale, zeros_like(scale), {.epsilon = 1e-70}), {-1, 1, -1, 1, -1, 1, 0, 0, -1, 1},
                   1e-5));
    CHECK(comes_to(rms_norm(select(x, 0, 2), scale), {-1, 1}, 1e-5));
  });
}

TEST_CASE("lrn is right where squares overflow", "[extremes]") {
  const Sizes shape = GENERATE(Sizes{3, 7, 1}, Sizes{3, 7, 2}, Sizes{2, 7, 40});
  const DType dtype = GENERATE(float32, float64);
  const Graph graph;
  const Variable x = stored(graph, Tensor::normal(dtype, shape, 1));
  const Variable cotangent = graph.constant(Tensor::normal(dtype, shape, 2));
  const Variable usual = lrn(x, {.radius = 1, .bias = 0, .axis = 1, .even = true});
  const Variable extreme = lrn(x * (dtype == float32 ? 0x1p85 : 0x1p700), {.radius = 1, .axis = 1, .even = true});
  CHECK(comes_to(extreme, eval(usual).to_vector<double>(), 1e-5));
  CHECK(comes_to(grad(extreme, x, cotangent), eval(grad(usual, x, cotangent)).to_vector<double>(), 1e-4));
}

TEST_CASE("epsilon bounds the log loss at a saturated probability", "[extremes]") {
  const double epsilon = GENERATE(1e-7, 1e-12, 1e-50);
  const Graph graph;
  const Variable p = stored(graph, float32, {3}, {1, 0, 0.75});
  const Variable labels = stored(graph, float32, {3}, {0, 1, 0});
  const Variable losses = binary_cross_entropy(p, labels, {.reduction = Reduction::none, .epsilon = epsilon});
  CHECK(comes_to(losses, {-std::log(epsilon), -std::log(epsilon), std::log(4)}, 1e-6));
  if (epsilon > 1e-30) CHECK(comes_to(grad(losses, p), {1 / epsilon, -1 / epsilon, 4}, 1e-5));
  const Variable small = stored(graph, float32, {}, {1e-4});
  CHECK(comes_to(binary_cross_entropy(small, zeros_like(small), {.epsilon = epsilon}) * 1e4,
                 {-std::log1p(epsilon - 1e-4) * 1e4}, 1e-6));
}

}  // namespace
}  // namespace dodiff::testing
