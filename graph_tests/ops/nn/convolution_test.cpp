#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

TEST_CASE("strides and dilations hold in a convolution's gradients") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor({1, 1, 8}, Reals{1, 2, 3, 4, 5, 6, 7, 8}));
  const Variable w = graph.parameter("w", Tensor({1, 1, 2}, Reals{10, 1}));
  const Variable y = conv(x, w, {.strides = 3, .dilations = 2});
  CHECK(eval(y).to_vector<double>() == Reals{13, 46});
  CHECK(eval(grad(y, w)).to_vector<double>() == Reals{5, 9});
  CHECK(eval(grad(y, x)).to_vector<double>() == Reals{10, 0, 1, 10, 0, 1, 0, 0});
}

TEST_CASE("a bias goes with the channels in either layout") {
  const Graph graph;
  const Variable x = graph.constant(Tensor({1, 1, 2}, Reals{1, 2}));
  const Variable w = graph.constant(Tensor({2, 1, 1}, Reals{1, -1}));
  const Variable bias = graph.constant(Tensor({2}, Reals{10, 20}));
  CHECK(eval(conv(x, w, bias)).to_vector<double>() == Reals{11, 12, 19, 18});
  CHECK(eval(conv(reshape(x, {1, 2, 1}), w, bias, {.channels_last = true})).to_vector<double>() ==
        Reals{11, 19, 12, 18});
  CHECK(eval(conv(x, w, Variable())).to_vector<double>() == Reals{1, 2, -1, -2});
  CHECK(eval(conv_transpose(x, reshape(w, {1, 2, 1}), bias, {.strides = 2})).to_vector<double>() ==
        Reals{11, 10, 12, 19, 20, 18});
}

TEST_CASE("convolution keeps symbolic sizes, in its gradients too") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 4, "height", 9});
  const Variable y =
      conv(x, graph.placeholder("w", float32, {6, 2, 3, 3}), {.strides = {1, 2}, .pads = 1, .groups = 2});
  CHECK(y.shape() == Shape{"batch", 6, "height", 5});
  CHECK(grad(y, x).shape() == x.shape());
}

TEST_CASE("padding meets an infinite weight alike, optimised or not") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {1, 1, 2});
  const Variable w = graph.constant(Tensor({1, 1, 2}, Reals{std::numeric_limits<double>::infinity(), 1}));
  for (const bool optimize : {false, true}) {
    const Function function = compile({x}, {conv(x, w, {.pads = {1, 0}})}, {}, {.optimize = optimize});
    const Reals y = function(Tensor({1, 1, 2}, Reals{1, 2}))[0].to_vector<double>();
    CHECK(std::isnan(y[0]));
    CHECK(std::isinf(y[1]));
  }
}

TEST_CASE("convolution names what is wrong") {
  const Graph graph;
  const auto tensor = [&](const Shape& shape) { return graph.placeholder("", float32, shape); };
  const Variable x = tensor({1, 4, 5, 5});
  const Variable w = tensor({6, 4, 3, 3});
  CHECK_THROWS_WITH(conv(x, tensor({6, 3, 3, 3})), says("it has 4 channels, but the weights take 3"));
  CHECK_THROWS_WITH(conv(x, tensor({6, 4, 3})), says("same rank"));
  CHECK_THROWS_WITH(conv(x, tensor({6, 4, 7, 7})), says("does not fit"));
  CHECK_THROWS_WITH(conv(x, w, {.groups = 0}), says("\"groups\" must be one positive number"));
  CHECK_THROWS_WITH(conv(x, w, {.groups = 4}), says("cannot be cut into 4 groups"));
  CHECK_THROWS_WITH(conv(x, w, {.strides = 0}), says("strides"));
  CHECK_THROWS_WITH(conv(x, w, tensor({4})), says("must be float32[6]"));
  CHECK_THROWS_WITH(conv(tensor({4, 4}), tensor({4, 4})), says("1 to 3 spatial axes"));

  const Variable y = tensor({1, 6, 3, 3});
  CHECK_THROWS_WITH(conv_transpose(x, w), says("it has 4 channels, but the weights take 6"));
  CHECK_THROWS_WITH(conv_transpose(y, w, {.output_padding = 1}), says("less than its stride"));
  CHECK_THROWS_WITH(conv_transpose(y, w, {.shape = {5, 6}}), says("takes spatial sizes [5, 6] to [3, 4]"));
  CHECK_THROWS_WITH(conv_transpose(y, w, {.pads = 9}), says("would have spatial sizes"));
}

}  // namespace
}  // namespace dodiff::testing
