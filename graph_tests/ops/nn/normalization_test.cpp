#include <cmath>

#include "dodiff/dodiff.hpp"
#include "ops/support/lines.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

namespace {

// The greatest relative error, which shows in small probabilities as much as in large ones.
double worst_ratio_error(const Tensor& actual, const Tensor& expected) {
  const Tensor ratios = tabulate(actual.shape(), [&](const Sizes& i) { return at(actual, i) / at(expected, i); });
  return worst_error(ratios, Tensor::full(float64, expected.shape(), 1));
}

}  // namespace

TEST_CASE("softmax agrees with a plain loop on every path of the kernel", "[normalization]") {
  for (const Sizes& shape :
       {Sizes{1000, 10}, Sizes{131, 23}, Sizes{70, 1}, Sizes{3, 2100}, Sizes{9, 7, 41}, Sizes{40, 9, 3}}) {
    const Tensor x = reals(shape, -8, 8);
    const Tensor expected = along(1, [](const Lines& in) { return probabilities(in[0]); })({x})[0];
    INFO(to_string(x.type()));
    const Tensor y = run_op("softmax", {x}, {{"axis", 1}})[0];
    CHECK(worst_error(y, expected) < 1e-14);
    CHECK(worst_ratio_error(y, expected) < 1e-13);
    const Tensor in_place = x.cast(float32);
    run_op_into("softmax", {in_place}, {in_place}, {{"axis", 1}});
    CHECK(worst_error(in_place, expected) < 1e-6);
    CHECK(worst_ratio_error(in_place, expected) < 5e-6);
  }
}

TEST_CASE("softmax over a long axis stays accurate", "[normalization]") {
  const Tensor x = Tensor::full(float32, {1000001}, std::log(0.1));
  x.data<float>()[0] = 0;
  CHECK(run_op("softmax", {x})[0].data<float>()[0] == Approx(1 / 100001.0).epsilon(1e-5));
}

TEST_CASE("softmax of masked and huge elements", "[normalization]") {
  const Variable x =
      Graph().parameter("x", Tensor({3, 2}, Line{-kInfinity, -kInfinity, 0, -kInfinity, 3e7, 3e7}).cast(float32));
  const double half = std::log(0.5);
  CHECK(worst_error(eval(softmax(x)), Line{0, 0, 1, 0, 0.5, 0.5}) == 0);
  CHECK(worst_error(eval(log_softmax(x)), Line{-kInfinity, -kInfinity, 0, -kInfinity, half, half}) < 1e-7);
  CHECK(worst_error(eval(grad(select(softmax(x), 1, 0), x)), Line{0, 0, 0, 0, 0.25, -0.25}) == 0);
}

TEST_CASE("layer_norm does not cancel large values", "[normalization]") {
  const Graph graph;
  const Variable x = graph.constant(Tensor({3}, std::vector<float>{1e7F, 1e7F + 1, 1e7F + 1}));
  const Variable y = layer_norm(x, ones_like(x), zeros_like(x), {.epsilon = 0});
  CHECK(worst_error(eval(y), Line{-std::sqrt(2), std::sqrt(0.5), std::sqrt(0.5)}) < 1e-6);
}

TEST_CASE("layer_norm's kernels agree with its formula on many rows", "[normalization]") {
  const Graph graph;
  const Variables inputs{graph.parameter("x", reals({3, 401, 37})), graph.parameter("scale", reals({37})),
                         graph.parameter("bias", reals({37}))};
  const Variable& x = inputs[0];
  const Variable fused = layer_norm(x, inputs[1], inputs[2]);
  const Variable spelled =
      (x - mean(x, -1, true)) / sqrt(variance(x, -1, {.keep_dims = true}) + 1e-5) * inputs[1] + inputs[2];
  const Variable cotangent = graph.constant(reals({3, 401, 37}));
  CHECK(worst_error(eval(fused), eval(spelled)) < 1e-12);
  const Tensors actual = eval(grad(fused, inputs, cotangent));
  const Tensors expected = eval(grad(spelled, inputs, cotangent));
  for (std::size_t i = 0; i < inputs.size(); ++i) CHECK(worst_error(actual[i], expected[i]) < 1e-11);
}

TEST_CASE("layer_norm of no rows has zero gradients", "[normalization]") {
  const Graph graph;
  const Variable scale = graph.parameter("scale", reals({3}));
  const Variable y = layer_norm(graph.constant(reals({0, 3})), scale, scale);
  CHECK(worst_error(eval(grad(y, scale)), Line{0, 0, 0}) == 0);
}

TEST_CASE("normalisations name what is wrong", "[normalization]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 3});
  const Variable scale = graph.placeholder("scale", float32, {3});
  CHECK_THROWS_WITH(softmax(x, 2), says("axis 2"));
  CHECK_THROWS_WITH(layer_norm(x, scale, scale, {.epsilon = -1}), says("epsilon"));
  CHECK_THROWS_WITH(layer_norm(x, scale, graph.placeholder("bias", float32, {2, 1, 3})), says("\"bias\""));
}

}  // namespace dodiff::testing
