#include <algorithm>
#include <cmath>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff {
namespace {

using Reals = std::vector<double>;
using testing::says;

// Minimises the sum of w⁴ / 4 + w for five steps.
template <class Optimizer>
void expect_after_five_steps(const Optimizer& optimizer, const Reals& expected) {
  for (const DType dtype : {float64, float32}) {
    for (const bool optimize : {true, false}) {
      const Graph graph;
      const Variable w = graph.parameter("w", Tensor({3}, Reals{1, -2, 0.25}).astype(dtype));
      const Variable loss = sum(pow(w, 4) / 4 + w);
      const Function step = compile({}, {loss}, optimizer.minimize(loss), {.optimize = optimize});
      for (int count = 0; count < 5; ++count) step();
      const Reals values = w.value().to_vector<double>();
      for (std::size_t index = 0; index < values.size(); ++index) {
        CAPTURE(dtype, optimize, index);
        CHECK(std::abs(values[index] - expected[index]) < (dtype == float64 ? 1e-13 : 5e-7));
      }
    }
  }
}

}  // namespace

// The expected values are torch.optim's, in float64.
TEST_CASE("Adam takes PyTorch's steps", "[optimizers]") {
  expect_after_five_steps(Adam{.lr = 0.1}, {0.5090781114757201, -1.5151927181298888, -0.24975984527017112});
  expect_after_five_steps(Adam{.lr = 0.05, .beta1 = 0, .beta2 = 0.5, .epsilon = 0.1},
                          {0.7711317512315344, -1.7653513430265924, 0.02300341039999767});
}

TEST_CASE("SGD takes PyTorch's steps", "[optimizers]") {
  expect_after_five_steps(SGD{.lr = 0.05}, {0.6018284908245408, -1.2309386860619353, -0.0013951489928604789});
  expect_after_five_steps(SGD{.lr = 0.05, .momentum = 0.9},
                          {-0.05086380818215334, -0.0022045275944792054, -0.41146980688863416});
  expect_after_five_steps(SGD{.lr = 0.05, .momentum = 0.9, .nesterov = true},
                          {-0.22385077060208283, -0.30445570703796443, -0.5909189400502054});
}

TEST_CASE("Adam's first step has the size of the rate, even with a decay that float32 rounds to 1", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {}));
  compile({}, {}, Adam{.lr = 1, .beta2 = 1 - 1e-9}.minimize(w * 3))();
  CHECK(w.value().item<float>() == Approx(-1).epsilon(1e-6));
}

TEST_CASE("Adam updates a large parameter to the same bits on any number of threads", "[optimizers]") {
  const auto train = [](int threads) {
    const Graph graph;
    const Variable w = graph.parameter("w", Tensor::normal(float32, {100003}, 1));
    const Function step = compile({}, {}, Adam{.lr = 0.25}.apply({w}, {w}), {.threads = threads});
    step();
    return w.value();
  };
  const Tensor result = train(1);
  CHECK(identical(result, train(3)));
  const Reals before = Tensor::normal(float32, {100003}, 1).to_vector<double>();
  const Reals after = result.to_vector<double>();
  CHECK(std::ranges::equal(before, after, [](double w, double next) {
    return std::abs(w - (0.25 * w / (std::abs(w) + 1e-8)) - next) < 1e-6;
  }));
}

TEST_CASE("a rate may be fed", "[optimizers]") {
  const Graph graph;
  const Variable rate = graph.placeholder("rate", float32, {});
  const Variable a = graph.parameter("a", Tensor::scalar(0.0));
  const Variable b = graph.parameter("b", Tensor::scalar(0.0F));
  const Function sgd = compile({rate}, {}, SGD{.lr = rate}.minimize(a * 2));
  const Function adam = compile({rate}, {}, Adam{.lr = rate}.minimize(b * 2));
  for (const float value : {0.5F, 0.25F}) {
    sgd(Tensor::scalar(value));
    adam(Tensor::scalar(value));
  }
  CHECK(a.value().item<double>() == -1.5);
  CHECK(b.value().item<double>() == Approx(-0.75));
}

TEST_CASE("minimize trains the floating parameters that the loss depends on, with state of its own", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::scalar(1.0F));
  const Variable count = graph.parameter("count", Tensor::scalar(2));
  const Variable other = graph.parameter("other", Tensor::scalar(1.0F));
  const Variable loss = square(w) * cast(count, float32);
  const Updates first = Adam{}.minimize(loss);
  const Updates second = Adam{}.minimize(loss + other, {w});
  CHECK(first.size() == 4);
  CHECK(second.size() == 4);
  compile({}, {}, first)();
  CHECK(graph["adam/step"].value().item<int>() == 1);
  CHECK(graph["adam/w/m"].value().item<double>() == Approx(0.4));
  CHECK(graph["adam/w/v"].value().item<double>() == Approx(0.016));
  CHECK(graph["adam_2/step"].value().item<int>() == 0);
  CHECK(graph["adam_2/w/m"].value().item<double>() == 0);

  const NameScope scope(graph, "outer");
  CHECK(SGD{.momentum = 0.5}.minimize(loss)[0].target.name() == "outer/sgd/w/velocity");
  CHECK(SGD{.momentum = 0.5}.minimize(loss)[0].target.name() == "outer/sgd_2/w/velocity");
}

TEST_CASE("a half-precision parameter has float32 state", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
  compile({}, {}, Adam{.lr = 0.25}.minimize(w * 1e-4))();
  CHECK(graph["adam/w/v"].dtype() == float32);
  CHECK(w.value().item<double>() == 0.75);
}

TEST_CASE("optimisers reject bad settings and gradients, and leave the graph as it was", "[optimizers]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {2}));
  const Variable x = graph.placeholder("x", float32, {3});
  const Variable wide = cast(w, float64);
  const Variable loss = sum(w);
  const std::size_t size = graph.variables().size();
  CHECK_THROWS_WITH(Adam{.lr = -1}.minimize(loss), says("lr"));
  CHECK_THROWS_WITH(Adam{.lr = x}.minimize(loss), says("floating scalar"));
  CHECK_THROWS_WITH(Adam{.beta1 = 1}.minimize(loss), says("below 1"));
  CHECK_THROWS_WITH(Adam{.epsilon = NAN}.minimize(loss), says("epsilon"));
  CHECK_THROWS_WITH(SGD{.momentum = -0.5}.minimize(loss), says("momentum"));
  CHECK_THROWS_WITH(SGD{.nesterov = true}.minimize(loss), says("needs a momentum"));
  CHECK_THROWS_WITH(SGD{}.minimize(x), says("no floating parameter"));
  CHECK_THROWS_WITH(SGD{}.minimize(loss, {x}), says("cannot be trained"));
  CHECK_THROWS_WITH(SGD{}.minimize(loss, {w, w}), says("twice"));
  CHECK_THROWS_WITH(Adam{}.apply({w}, {}), says("0 gradients"));
  CHECK_THROWS_WITH(Adam{}.apply({w}, {x}), says("type and shape"));
  CHECK_THROWS_WITH(SGD{}.apply({w}, {wide}), says("type and shape"));
  CHECK(graph.variables().size() == size);
}

}  // namespace dodiff
