#include <algorithm>
#include <cmath>
#include <numbers>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/lines.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// The numerical conventions must survive planning. Each family's own tests go further, mostly node by node.
namespace dodiff::testing {
namespace {

using Expression = std::function<Variable(const Variable& x)>;

Variable beside(const Variable& x, const Sizes& shape, const Line& elements) {
  return x.graph().constant(Tensor(shape, elements).cast(x.dtype()));
}

// `orders` holds the value, its gradient, that gradient's gradient and so on: planned and not, in both types, and
// with x's sizes known and not.
void expect(const Expression& expression, const Sizes& shape, const Line& elements, const Lines& orders) {
  for (const DType dtype : {float64, float32}) {
    for (const Shape& declared : {Shape(shape), Shape(Dims(shape.size(), Dim::unknown()))}) {
      const Variable x = Graph().placeholder("x", dtype, declared);
      Variables results{expression(x)};
      while (results.size() < orders.size()) results.push_back(grad(results.back(), x));
      for (const bool optimize : {false, true}) {
        const Tensor input = Tensor(shape, elements).cast(dtype);
        const Results actual = compile({x}, results, {}, {.optimize = optimize})(input);
        for (std::size_t order = 0; order < orders.size(); ++order) {
          INFO(results[0].node().op().name << " of " << input << " as " << to_string(declared));
          CAPTURE(optimize, order);
          CHECK(close(actual[order].cast(float64).reshaped({actual[order].element_count()}),
                      Tensor({std::ssize(orders[order])}, orders[order]), dtype == float64 ? 1e-12 : 2e-6));
        }
      }
    }
  }
}

void expect(const Expression& expression, const Line& elements, const Lines& orders) {
  expect(expression, {std::ssize(elements)}, elements, orders);
}

}  // namespace

TEST_CASE("plans keep derivatives finite at zeros and masks", "[conventions]") {
  expect([](const Variable& x) { return where(x > 0, x * log(x), 0); }, {-1, 0, 2},
         {{0, 0, 2 * std::numbers::ln2}, {0, 0, 1 + std::numbers::ln2}, {0, 0, 0.5}});
  expect([](const Variable& x) { return norm2(x, 1); }, {2, 2}, {0, 0, 3, 4},
         {{0, 5}, {0, 0, 0.6, 0.8}, {0, 0, 0.032, -0.024}});
  expect([](const Variable& x) { return standard_deviation(x); }, {3, 3}, {{0}, {0, 0}, {0, 0}});
  expect([](const Variable& x) { return pow(x, beside(x, {1}, {2})); }, {0}, {{0}, {0}, {2}, {0}, {0}});
  expect([](const Variable& x) { return prod(x); }, {5, 0, -3}, {{0}, {0, -15, 0}, {-3, 2, 5}});
  expect([](const Variable& x) { return logsumexp(x, 1); }, {2, 3},
         {0, -kInfinity, std::log(3), -kInfinity, -kInfinity, -kInfinity},
         {{std::log(4), -kInfinity}, {0.25, 0, 0.75, 0, 0, 0}, Line(6, 0)});
  expect(
      [](const Variable& x) {
        return attention(x, x, x, {.mask = beside(x, {2, 2}, {0, -kInfinity, -kInfinity, -kInfinity})});
      },
      {2, 1}, {3, 4}, {{3, 0}, {1, 0}, {0, 0}});
}

TEST_CASE("plans keep the slopes at ties and kinks", "[conventions]") {
  expect([](const Variable& x) { return max(x); }, {7, 2, 7, 7}, {{7}, {1.0 / 3, 0, 1.0 / 3, 1.0 / 3}});
  expect([](const Variable& x) { return max(x * 0.1 + 0.3); }, {7, 2, 7}, {{1}, {0.05, 0, 0.05}});
  expect([](const Variable& x) { return maximum(x, 0); }, {-1, 0, 1}, {{0, 0, 1}, {0, 0.5, 1}});
  expect([](const Variable& x) { return relu(x) + abs(x) + clip(x, 0, 1); }, {0, 1}, {{0, 3}, {0, 2}});
  expect([](const Variable& x) { return softplus(x); }, {0, 1000}, {{std::numbers::ln2, 1000}, {0.5, 1}, {0.25, 0}});
}

TEST_CASE("plans add up gradients over broadcast axes and repeated indices", "[conventions]") {
  expect([](const Variable& x) { return x * beside(x, {3}, {10, 20, 30}); }, {2, 1}, {1, 2},
         {{10, 20, 30, 20, 40, 60}, {60, 60}});
  const Expression gathered = [](const Variable& x) {
    return gather(x, cast(beside(x, {4}, {2, 0, 2, 2}), int64)) * beside(x, {4}, {1, 10, 100, 1000});
  };
  expect(gathered, {1, 2, 3}, {{3, 10, 300, 3000}, {10, 0, 1101}});
}

TEST_CASE("plans keep large values from cancelling, and long sums accurate", "[conventions]") {
  const Expression loss = [](const Variable& x) { return cross_entropy(x, x.graph().constant(Tensor::scalar(0))); };
  expect(loss, {3e7, 3e7, 3e7}, {{std::log(3)}, {-2.0 / 3, 1.0 / 3, 1.0 / 3}});
  expect([&](const Variable& x) { return select(grad(loss(x) * 3, x), 0, 0); }, {0, std::log(4)},
         {{-2.4}, {0.48, -0.48}});
  expect([](const Variable& x) { return variance(x); }, {30000, 30001, 30005}, {{14.0 / 3}, {-4.0 / 3, -2.0 / 3, 2}});
  expect([](const Variable& x) { return sum(broadcast_to(x, {1000000, 2}) * 0.5, 0); }, {0.2, 0.2}, {{1e5, 1e5}});
  expect([](const Variable& x) { return grad(broadcast_to(x, {1000000, 2}) * 0.1, x); }, {1, 1}, {{1e5, 1e5}});
}

TEST_CASE("plans keep the rules of windows", "[conventions]") {
  expect([](const Variable& x) { return max_pool(x, 2, {.strides = 2, .pads = 1, .ceil = true}); }, {1, 1, 3},
         {-4, -1, -6}, {{-4, -1}, {1, 1, 0}});
  const Line signal{1, 2, 3, 4, 5, 6, 7, 8};
  expect(
      [&](const Variable& weights) {
        return conv(beside(weights, {1, 1, 8}, signal), weights, {.strides = 3, .dilations = 2});
      },
      {1, 1, 2}, {10, 1}, {{13, 46}, {5, 9}});
  expect([](const Variable& x) { return max_pool(relu(x), 2, {.strides = 2}); }, {1, 1, 6}, {1, kNaN, kNaN, 2, -3, -4},
         {{kNaN, kNaN, 0}});
  // The slope of the relu is 0 at its kink, whichever cell of the window wins.
  expect([](const Variable& x) { return max_pool(relu(x), 2, {.strides = 2}); }, {1, 1, 6}, {-1, 0, 2, 2, -3, 4},
         {{0, 2, 4}, {0, 0, 1, 0, 0, 1}});
}

TEST_CASE("plans take empty tensors, and keep rank 0 apart from one element", "[conventions]") {
  expect([](const Variable& x) { return stack({sum(x), prod(x), mean(x), max(x)}); }, {2, 0}, {},
         {{0, 1, kNaN, -kInfinity}, {}});
  expect([](const Variable& x) { return relu(matmul(x, transpose(x)) + 1); }, {2, 0}, {}, {{1, 1, 1, 1}, {}});
  expect([](const Variable& x) { return softmax(exp(x)); }, {0, 3}, {}, {{}, {}, {}});

  const Variable x = Graph().placeholder("x", float64, {});
  const Variable wide = x * beside(x, {1}, {1}) + beside(x, {1, 1}, {0});
  const Function function = compile({x}, {x * 1, wide, sum(wide), grad(wide, x)});
  std::vector<Sizes> shapes;
  for (const Tensor& result : function(Tensor::scalar(2.0))) shapes.push_back(result.shape());
  CHECK(shapes == std::vector<Sizes>{{}, {1, 1}, {}, {}});
  CHECK_THROWS_WITH(function(Tensor::zeros(float64, {1})), says("is given float64[1]"));
}

TEST_CASE("plans use no rewrite that holds only for real numbers", "[conventions]") {
  expect([](const Variable& x) { return (x + 1e20) - 1e20; }, {0.5}, {{0}});
  expect([](const Variable& x) { return x * 0; }, {kInfinity, kNaN, 1}, {{kNaN, kNaN, 0}});
  expect([](const Variable& x) { return subtract(x, x); }, {kInfinity, kNaN, 1}, {{kNaN, kNaN, 0}});
  expect([](const Variable& x) { return divide(x, x); }, {0, kInfinity, 2}, {{kNaN, kNaN, 1}});
  expect([](const Variable& x) { return exp(log(x)); }, {-1}, {{kNaN}});
  expect([](const Variable& x) { return log(exp(x)); }, {1000, -1000}, {{kInfinity, -kInfinity}});
  expect([](const Variable& x) { return square(sqrt(x)); }, {-1}, {{kNaN}});
  expect([](const Variable& x) { return pow(x, 0.5); }, {-kInfinity}, {{kInfinity}});
  expect([](const Variable& x) { return logical_not(x < 0); }, {kNaN}, {{1}});
  expect([](const Variable& x) { return cast(cast(x, float16), x.dtype()); }, {2049, 1e5}, {{2048, kInfinity}});
  // The reciprocal shows the sign of a zero.
  expect([](const Variable& x) { return 1 / (x + 0); }, {-0.0}, {{kInfinity}});
  expect([](const Variable& x) { return 1 / (0 - x); }, {0}, {{kInfinity}});
  // A product of matrices follows IEEE, in its gradient too.
  expect([](const Variable& x) { return matmul(x, beside(x, {2}, {kInfinity, 1})) * 0; }, {0, 1}, {{kNaN}, {kNaN, 0}});
}

TEST_CASE("only a plan that updates parameters flushes subnormals", "[conventions]") {
  constexpr float kTiny = 1e-39F;
  constexpr std::int64_t kCount = 300000;  // enough to be shared among threads
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {kCount});
  const Variable w = graph.parameter("w", Tensor::scalar(0.0F));
  const Variable steps = graph.state("steps", Tensor::scalar(0));
  const Tensor tiny = Tensor::full(float32, {kCount}, kTiny);
  const Tensor doubled = Tensor::full(float32, {kCount}, kTiny * 2);
  const auto run = [&](const Updates& updates, bool flush) {
    return compile({x}, {x * 2}, updates, {.threads = 2, .flush_subnormals = flush})(tiny)[0];
  };
  CHECK(same_bits(run({{w, w + 1}}, true), Tensor::zeros(float32, {kCount})));
  const volatile float callers = kTiny;
  CHECK(callers * 0x1p30F == kTiny * 0x1p30F);
  CHECK(same_bits(run({{w, w + 1}}, false), doubled));
  CHECK(same_bits(run({{steps, steps + 1}}, true), doubled));
  CHECK(same_bits(run({}, true), doubled));
  CHECK(same_bits(eval(x * 2, {{x, tiny}}, {.threads = 2}), doubled));
}

}  // namespace dodiff::testing
