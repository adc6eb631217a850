#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "ops/support/lines.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("cross-entropy has the right Hessian", "[losses]") {
  const Graph graph;
  const Variable logits = graph.parameter("logits", Tensor({2}, Line{0, std::log(4)}));
  for (const Tensor& labels : {Tensor::scalar(0), Tensor({2}, Line{1, 0})}) {
    const Variable slope = grad(cross_entropy(logits, graph.constant(labels)), logits);
    CHECK(worst_error(eval(slope), Line{-0.8, 0.8}) < 1e-15);
    CHECK(worst_error(eval(grad(select(slope, 0, 0), logits)), Line{0.16, -0.16}) < 1e-15);
    CHECK(worst_error(eval(grad(select(slope, 0, 1), logits)), Line{-0.16, 0.16}) < 1e-15);
  }
}

TEST_CASE("cross-entropy of huge and masked logits", "[losses]") {
  const Graph graph;
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const Variable logits = graph.parameter("logits", Tensor({4}, std::vector{3e7F, 3e7F, kMasked, 3e7F}));
  for (const Tensor& labels : {Tensor::scalar(1), Tensor({4}, std::vector<float>{0, 1, 0, 0})}) {
    const Variable loss = cross_entropy(logits, graph.constant(labels));
    CHECK(worst_error(eval(loss), Line{std::log(3)}) < 1e-6);
    CHECK(worst_error(eval(grad(loss, logits)), Line{1.0 / 3, -2.0 / 3, 0, 1.0 / 3}) < 1e-6);
  }
}

TEST_CASE("cross-entropy of classes equals that of their probabilities on many rows", "[losses]") {
  const std::int64_t classes = GENERATE(10, 100);
  const Graph graph;
  const Variable logits = graph.parameter("logits", reals({1003, classes}));
  const Variable labels = graph.constant(integers({1003}, 0, classes));
  const Variable sparse = cross_entropy(logits, labels, {.reduction = Reduction::none});
  const Variable dense = cross_entropy(logits, one_hot(labels, classes, float64), {.reduction = Reduction::none});
  CHECK(worst_error(eval(sparse), eval(dense)) < 1e-14);
  CHECK(worst_error(eval(grad(square(sparse), logits)), eval(grad(square(dense), logits))) < 1e-13);
}

TEST_CASE("a class out of range is an error", "[losses]") {
  const Graph graph;
  const Variable logits = graph.parameter("logits", reals({2, 3}));
  for (const std::int64_t label : {-1, 3}) {
    const Variable loss = cross_entropy(logits, graph.constant(Tensor({2}, Sizes{0, label})));
    CHECK_THROWS_WITH(eval(loss), says("at position 1 is out of range for 3 classes"));
    CHECK_THROWS_WITH(eval(grad(loss, logits)), says("out of range"));
  }
}

TEST_CASE("losses name what is wrong", "[losses]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {4, 1});
  const Variable y = graph.placeholder("y", float32, {4});
  CHECK_THROWS_WITH(mean_squared_error(x, y), says("both be broadcast"));
  CHECK_THROWS_WITH(cross_entropy(x, y), says("\"y\""));
  CHECK_THROWS_WITH(cross_entropy(x, x > 0), says("integer classes"));
  CHECK_THROWS_WITH(apply_op("mean_squared_error", {y, y}, {{"reduction", "avg"}}), says("reduction is \"avg\""));
  const Variable column = graph.placeholder("column", float32, {"batch", 1});
  const Variable row = graph.placeholder("row", float32, {"batch"});
  CHECK_THROWS_WITH(eval(mean_squared_error(column, row),
                         {{column, Tensor::zeros(float32, {2, 1})}, {row, Tensor::zeros(float32, {2})}}),
                    says("both be broadcast"));
}

}  // namespace dodiff::testing
