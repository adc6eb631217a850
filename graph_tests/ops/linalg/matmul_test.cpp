#include <algorithm>
#include <cmath>
#include <limits>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("matmul names what it cannot multiply") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 784});
  CHECK_THROWS_WITH(matmul(x, graph.placeholder("w", float32, {748, 64})),
                    says(R"(cannot multiply "x" float32[batch, 784] by "w" float32[748, 64]: 784 != 748)"));
  CHECK_THROWS_WITH(matmul(x, graph.placeholder("scalar", float32, {})), says("a scalar is not a matrix"));
  CHECK_THROWS_WITH(matmul(x, graph.placeholder("wide", float64, {784, 2})), says("float64"));
  CHECK_THROWS_WITH(matmul(graph.placeholder("a", float32, {2, 1, 1}), graph.placeholder("b", float32, {3, 1, 1})),
                    says("broadcast"));
}

TEST_CASE("the gradient of weights that a batch shares is one product of matrices") {
  const Graph graph;
  const Variable w = graph.placeholder("w", float32, {4, 5});
  const Variable dw = grad(matmul(graph.placeholder("x", float32, {"batch", "time", 4}), w), w);
  CHECK(dw.node().op().name == "matmul");
  CHECK(dw.shape() == Shape{4, 5});
  CHECK(std::ranges::all_of(dw.node().inputs(), [](const Variable& input) { return input.rank() == 2; }));
}

TEST_CASE("integer products wrap") {
  const Tensor a({2}, std::vector<std::int16_t>{300, -1});
  CHECK(run_op("matmul", {a, a})[0].item<int>() == 90'001 - 65'536);
}

TEST_CASE("an infinity reaches only its own row of a product, and follows IEEE") {
  const Tensor a({2, 2}, std::vector<float>{std::numeric_limits<float>::infinity(), 1, 2, 3});
  const auto c = run_op("matmul", {a, Tensor({2, 2}, std::vector<float>{0, 1, 1, 1})})[0].to_vector<float>();
  CHECK(std::isnan(c[0]));
  CHECK(std::isinf(c[1]));
  CHECK(c[2] == 3);
  CHECK(c[3] == 5);
}

}  // namespace
}  // namespace dodiff::testing
