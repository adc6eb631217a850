#include <cmath>
#include <limits>
#include <numbers>

#include "dodiff/compile.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

namespace dodiff::testing {
namespace {

using Spelling = std::function<Variable(const Variable&)>;

constexpr double kRoot = std::numbers::sqrt2;
constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

// Each spelling has the right derivatives, and its gradient uses `backward_op` exactly if `matches`.
void check_spellings(std::string_view backward_op, bool matches, const std::vector<Spelling>& spellings) {
  for (std::size_t i = 0; i < spellings.size(); ++i) {
    INFO("spelling " << i);
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {"batch", 3, 4});
    const Variable y = spellings[i](x * drawn(graph, {4}));
    const Variables forward = graph.variables();
    Variables xs = graph.parameters();
    xs.push_back(x);
    grad(y, xs);
    CHECK(count_of(graph, backward_op) == (matches ? 1 : 0));
    const Feeds feeds{{x, drawn({2, 3, 4})}};
    CHECK(eval(forward, feeds).size() == forward.size());
    const GradientCheck check = check_gradients(y, xs, feeds, {.order = 2, .max_elements = 6});
    INFO(to_string(check));
    CHECK((check.passed && check.skipped == 0));
  }
}

Variable centered(const Variable& x, const Integers& axes = -1) { return x - mean(x, axes, true); }

Variable standardized(const Variable& x, const Integers& axes = -1) {
  const Variable distance = centered(x, axes);
  return distance / sqrt(mean(pow(distance, 2), axes, true) + 1e-2);
}

Variable spelled_softmax(const Variable& x, std::int64_t axis) {
  const Variable terms = exp(x - max(x, axis, true));
  return terms / sum(terms, axis, true);
}

Variable scores_of(const Variable& x) { return matmul(x, transpose(sin(x), {0, 2, 1})); }

}  // namespace

TEST_CASE("GELU is recognised however it is bracketed", "[idioms]") {
  using V = const Variable&;
  check_spellings(
      "gelu_bp", true,
      {[](V x) { return x * (erf(x / kRoot) + 1) * 0.5; }, [](V x) { return (0.5 * x) * (1 + erf(x * (1 / kRoot))); },
       [](V x) { return x * ((1 + erf(x / kRoot)) / 2); }, [](V x) { return 0.5 * x * erfc(-x * (1 / kRoot)); },
       [](V x) { return 0.5 * x * (1 + tanh(kLinear * (x + 0.044715 * pow(x, 3)))); },
       [](V x) { return 0.5 * x * (1 + tanh(x * kLinear * (1 + 0.044715 * x * x))); }});
  check_spellings(
      "gelu_bp", false,
      {[](V x) { return x * (erf(x / (kRoot + 1e-7)) + 1) * 0.5; }, [](V x) { return x * (erf(x / kRoot) + 1) * 0.6; },
       [](V x) { return sin(x) * (erf(x / kRoot) + 1) * 0.5; }, [](V x) { return x * (tanh(x / kRoot) + 1) * 0.5; },
       [](V x) { return x / (erf(x / kRoot) + 1) * 0.5; }, [](V x) { return 0.5 * x * erfc(x / kRoot); }});

  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {4});
  grad(0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * square(x) * x))), x);
  CHECK(count_of(graph, "gelu_bp") == 1);
}

TEST_CASE("SiLU is recognised in either order", "[idioms]") {
  using V = const Variable&;
  check_spellings("silu_bp", true, {[](V x) { return x * sigmoid(x); }, [](V x) { return sigmoid(x) * x; }});
  check_spellings("silu_bp", false, {[](V x) { return x * sigmoid(2 * x); }, [](V x) { return x / sigmoid(x); }});
}

TEST_CASE("idioms are recognised in a half type, whose plain numbers stay float32", "[idioms]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({1, 1, 2}, std::vector{-300.0, 300.0}).cast(float16));
  const Variable normalized = standardized(x);
  const Variable attended = matmul(softmax(scores_of(x) * 0.1), x);
  grad(normalized + x * (erf(x / kRoot) + 1) * 0.5 + attended + matmul(softmax(scores_of(x) + 0.1), x), x);
  for (const char* op : {"layer_norm_bp", "gelu_bp", "attention_bp"}) CHECK(count_of(graph, op) == 1);
  CHECK(compile({}, {normalized})()[0].to_vector<double>() == std::vector{-1.0, 1.0});
}

TEST_CASE("layer norm is recognised with or without a scale and a bias", "[idioms]") {
  using V = const Variable&;
  check_spellings("layer_norm_bp", true,
                  {[](V x) { return standardized(x) * drawn(x.graph(), {4}) + drawn(x.graph(), {4}); },
                   [](V x) { return drawn(x.graph(), {3, 4}) + standardized(x, {2, 1}); },
                   [](V x) { return standardized(x) * drawn(x.graph(), {3, 1}); },
                   [](V x) { return rsqrt(1e-2 + variance(x, 2, {.keep_dims = true})) * centered(x); },
                   [](V x) { return centered(x) * rsqrt(mean(centered(x) * centered(x), -1, true) + 1e-2); }});
  check_spellings(
      "layer_norm_bp", false,
      {[](V x) { return standardized(x, 1); }, [](V x) { return centered(x) / sqrt(mean(square(x), -1, true) + 1e-2); },
       [](V x) { return centered(x) / sqrt(variance(x, -1, {.keep_dims = true, .correction = 1}) + 1e-2); },
       [](V x) { return centered(x) / (sqrt(variance(x, -1, {.keep_dims = true})) + 1e-2); }});
}

TEST_CASE("RMS norm and rotary embeddings are recognised", "[idioms]") {
  using V = const Variable&;
  const auto power = [](V x) { return mean(pow(x, 2), -1, true) + 1e-2; };
  check_spellings("rms_norm_bp", true,
                  {[&](V x) { return drawn(x.graph(), {4}) * identity(x * (1 / sqrt(power(x)))); },
                   [&](V x) { return x * reciprocal(sqrt(power(x))); },
                   [](V x) { return x / sqrt(1e-2 + mean(x * x, {1, 2}, true)) * drawn(x.graph(), {3, 4}); }});
  check_spellings("rms_norm_bp", false,
                  {[&](V x) { return sin(x) * rsqrt(power(x)); }, [&](V x) { return x * (2 / sqrt(power(x))); },
                   [](V x) { return x * rsqrt(mean(square(x), 1, true) + 1e-2); }});

  const auto rotated = [](V x, V first, V second) {
    return x * drawn(x.graph(), {3, 4}) + drawn(x.graph(), {4}) * concatenate({-second, first}, -1);
  };
  const auto rotations = [&](const Spelling& spelling) {
    const Variable x = drawn(Graph(), {2, 3, 4});
    const Variable y = spelling(x);
    CHECK(check_gradients(y, x.graph().parameters()));
    grad(y, x);
    return count_of(x.graph(), "rotary_embedding");
  };
  CHECK(rotations([&](V x) { return rotated(x, slice(x, 0, 2, -1), slice(x, 2, 99, 2)); }) > 0);
  CHECK(rotations([&](V x) { return rotated(x, split(x, 2, -1)[0], split(x, 2, -1)[1]); }) > 0);
  CHECK(rotations([&](V x) { return rotated(x, slice(x, 2, 4, -1), slice(x, 0, 2, -1)); }) == 0);
  CHECK(rotations([&](V x) { return rotated(x, slice(x, 0, 4, -1, 2), slice(x, 2, 4, -1)); }) == 0);
}

TEST_CASE("a mask that adds queries only when the graph runs still broadcasts them", "[idioms]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"queries", 4});
  const Variable mask = graph.placeholder("mask", float64, {"rows", 3});
  const Variable key = drawn(graph, {3, 4});
  const Variable y = matmul(softmax(matmul(x, key, {.transpose_b = true}) + mask), key);
  CHECK(check_gradients(y, {x, key}, {{x, drawn({1, 4})}, {mask, drawn({5, 3})}}));
}

TEST_CASE("softmax and attention are recognised", "[idioms]") {
  using V = const Variable&;
  check_spellings("softmax_bp", true, {[](V x) { return spelled_softmax(x, 1); }});
  check_spellings("softmax_bp", false, {[](V x) { return exp(x) / sum(exp(x), 1, true); }});
  const auto causal = [](V scores) {
    const Variable times = arange(scores.graph(), 3);
    return where(times <= expand_dims(times, 1), scores, -std::numeric_limits<double>::infinity());
  };
  const auto filled = [](V scores) {
    const Variable times = arange(scores.graph(), 3);
    return where(times > expand_dims(times, 1), -std::numeric_limits<double>::infinity(), scores);
  };
  check_spellings("attention_bp", true,
                  {[](V x) { return matmul(identity(softmax(scores_of(x) / 2)), x); },
                   [](V x) { return matmul(spelled_softmax(matmul(x, x, {.transpose_b = true}), 2), cos(x)); },
                   [](V x) { return matmul(softmax(drawn(x.graph(), {3}) + 0.3 * scores_of(x)), x); },
                   [](V x) { return matmul(softmax(scores_of(x) / exp(drawn(x.graph(), {}))), x); },
                   [&](V x) { return matmul(softmax(causal(scores_of(x) * 0.5)), x); },
                   [&](V x) { return matmul(softmax(filled(scores_of(x) * 0.5)), x); }});
  check_spellings("attention_bp", false,
                  {[](V x) { return matmul(softmax(scores_of(x), 1), x); },
                   [](V x) { return matmul(softmax(scores_of(x)), x, {.transpose_a = true}); },
                   [](V x) {
                     return matmul(
                         softmax(matmul(slice(x, 0, 1, 1), x, {.transpose_b = true}) + drawn(x.graph(), {3, 3})), x);
                   }});
}

TEST_CASE("what lies inside an idiom can still be read and differentiated by", "[idioms]") {
  const Graph graph;
  const Variable x = drawn(graph, {5});
  const Variable half = graph.constant(Tensor::scalar(0.5));
  const Variable gate = erf(x / kRoot) + 1;
  const Variable y = x * gate * half;
  CHECK(check_gradients(y + sin(gate), {x}));
  CHECK(close(eval(grad(y, {gate, half})), eval({x * half, sum(x * gate)})));
}

TEST_CASE("a plan uses the fused op, unless the spelling's own results are wanted", "[idioms]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 3, 4});
  const Variable weights = softmax(scores_of(standardized(x)) / 2);
  const Variable y = matmul(weights, x);
  const Tensor value = drawn({2, 3, 4});
  const Function fused = compile({x}, {y});
  CHECK_THAT(fused.describe_plan({value.type()}), says("layer_norm") && says("attention"));
  CHECK(close(fused(value)[0], eval(y, {{x, value}})));
  CHECK_THAT(compile({x}, {y, weights}).describe_plan({value.type()}), !says("attention"));
}

}  // namespace dodiff::testing
