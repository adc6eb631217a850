#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("the identity passes every channel through a grouped convolution", "[initializers]") {
  const std::int64_t groups = GENERATE(1, 2, 4);
  const Graph graph;
  const Variable x = graph.constant(Tensor::normal(float64, {2, 4, 5}, 1));
  const Variable y = layers::conv(x, "conv", 4, {3}, {.same = true, .groups = groups}, {.init = init::identity()});
  CHECK(close(eval(y), x.value()));
  const Tensor weights =
      init::identity()({.shape = {4, 4 / groups, 3}, .dtype = float64, .groups = groups, .transposed = true});
  CHECK(close(eval(conv_transpose(x, graph.constant(weights), {.same = true, .groups = groups})), x.value()));
  CHECK_THROWS_WITH(init::identity()({.shape = {4, 1, 3}, .groups = 3}), says("cannot be cut into 3 groups"));
}

TEST_CASE("fans follow a convolution's groups and direction", "[initializers]") {
  const Initializer by_inputs = init::variance_scaling({.fan = init::Fan::in});
  const Initializer by_outputs = init::variance_scaling({.fan = init::Fan::out});
  const Sizes shape{8, 3, 5};
  CHECK(same_bits(by_inputs({.shape = shape, .groups = 4}), by_inputs({.shape = shape, .fan_in = 15})));
  CHECK(same_bits(by_outputs({.shape = shape, .groups = 4}), by_outputs({.shape = shape, .fan_out = 10})));
  CHECK(same_bits(by_inputs({.shape = shape, .groups = 4, .transposed = true}),
                  by_inputs({.shape = shape, .fan_in = 10})));
  CHECK(same_bits(by_outputs({.shape = shape, .groups = 4, .transposed = true}),
                  by_outputs({.shape = shape, .fan_out = 15})));
}

}  // namespace
}  // namespace dodiff::testing
