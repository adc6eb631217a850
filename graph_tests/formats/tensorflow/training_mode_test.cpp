// Graphs that were frozen in training mode.
#include "dodiff/dodiff.hpp"
#include "formats/tensorflow/graph_writer.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing::tensorflow {
namespace {

TEST_CASE("a batch norm in training mode learns running statistics, whether or not it stores any", "[tensorflow]") {
  const bool stores = GENERATE(false, true);
  const auto filled = [](std::int64_t count, double value) { return Tensor::full(float32, {count}, value); };
  const Graph graph = loaded(placeholder("x", float32, {"?", 1, 1, 1}) + constant("scale", filled(1, 1)) +
                             constant("offset", filled(1, 0)) + constant("mean", filled(stores ? 1 : 0, 2)) +
                             constant("variance", filled(stores ? 1 : 0, 4)) +
                             node("y", "FusedBatchNormV3", {"x", "scale", "offset", "mean", "variance"},
                                  {{"epsilon", 0.0}, {"exponential_avg_factor", stores ? 0.5 : 1.0}}));
  const Variable loss = sum(graph["y"]);
  const Tensor x({2, 1, 1, 1}, std::vector<float>{1, 5});
  CHECK(close(compile({graph["x"]}, {graph["y"]}, SGD{.lr = 0}.minimize(loss))(x)[0],
              Tensor(x.shape(), std::vector<float>{-1, 1})));
  CHECK(close(graph["y/moving_mean"].value(), filled(1, stores ? 2.5 : 0.3)));
  CHECK(close(graph["y/moving_variance"].value(), filled(1, stores ? 6 : 1.7)));
  reset_modes(graph);
  const Tensor mean = graph["y/moving_mean"].value().reshaped({1, 1, 1, 1});
  CHECK(eval(graph["y"], {{graph["x"], mean}}).item<float>() == 0);
}

}  // namespace
}  // namespace dodiff::testing::tensorflow
