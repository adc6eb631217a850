#include <functional>

#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

CompileOptions mixed() { return {.precision = bfloat16}; }

Tensor floats_drawn(const Sizes& sizes, std::uint64_t seed) { return Tensor::uniform(float32, sizes, seed, -1, 1); }
Tensor nearest_bfloat16(const Tensor& tensor) { return tensor.cast(bfloat16).cast(float32); }

}  // namespace

TEST_CASE("bfloat16 precision rounds the operands of products, wherever they are planned", "[function]") {
  using Product = std::function<Variable(const Variable&, const Variable&)>;
  const Product plain = [](const Variable& x, const Variable& w) { return matmul(x, w, {.transpose_b = true}); };
  const Product in_loop = [&](const Variable& x, const Variable& w) {
    const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
      return {.carries = {slices[0]}, .outputs = {plain(carries[0], w)}};
    };
    return scan(body, {x}, {stack({x, x, x})}).outputs[0];
  };
  const Product after_a_dynamic_size = [&](const Variable& x, const Variable& w) {
    const auto picked = [&] { return sum(plain(gather(x, squeeze(nonzero(max(x, 1) > -2), 1)), w), 0); };
    return cond(max(x) > -2, picked, [&] { return sum(w, 1); });
  };
  const Tensor weights = floats_drawn({80, 96}, 1);
  for (const Product& product : {plain, in_loop, after_a_dynamic_size}) {
    const Graph g;
    const auto x = g.placeholder("x", float32, {"batch", 96});
    const Variable y = product(x, g.constant("w", weights));
    const Function exact = compile({x}, {y});
    const Function on_rounded = compile({x}, {product(x, g.constant("rounded", nearest_bfloat16(weights)))});
    const Function planned = compile({x}, {y}, {}, mixed());
    const Function by_node = compile({x}, {y}, {}, {.optimize = false, .precision = bfloat16});
    for (const std::int64_t batch : {40, 48}) {
      const Tensor xs = floats_drawn({batch, 96}, 2);
      // The functions of both precisions live at once, and must not share their packed weights.
      const Tensor unrounded = exact(xs)[0];
      const Tensor expected = on_rounded(nearest_bfloat16(xs))[0];
      CHECK_FALSE(planned.describe_plan({xs.type()}).empty());
      CHECK(close(planned(xs)[0], expected, 2e-5));
      CHECK(close(by_node(xs)[0], expected, 2e-5));
      CHECK_FALSE(close(unrounded, expected, 1e-4));
      CHECK(same_bits(exact(xs)[0], unrounded));
    }
  }
}

TEST_CASE("bfloat16 precision rounds the operands of a convolution and of its gradients", "[function]") {
  for (const std::int64_t groups : {1, 2}) {
    const Graph g;
    const auto x = g.placeholder("x", float32, {2, 75 * groups, 11, 9});
    const auto w = g.placeholder("w", float32, {70 * groups, 75, 3, 3});
    const Variable y = conv(x, w, {.strides = 2, .pads = 1, .groups = groups});
    const auto cotangent = g.placeholder("cotangent", float32, y.shape());
    const Variables inputs{x, w, cotangent};
    Variables outputs = grad(y, {x, w}, cotangent);
    outputs.push_back(y);
    std::vector<Tensor> given;
    std::vector<Tensor> rounded;
    for (const Variable& input : inputs) {
      given.push_back(floats_drawn(input.shape().sizes(), given.size()));
      rounded.push_back(nearest_bfloat16(given.back()));
    }
    const std::vector<Tensor> expected = compile(inputs, outputs)(rounded);
    for_each_instruction_set([&] { CHECK(close(compile(inputs, outputs, {}, mixed())(given), expected, 5e-5)); });
  }
}

TEST_CASE("bfloat16 precision gives attention and its gradients near float32's", "[function]") {
  const Graph g;
  Variables inputs;
  std::vector<Tensor> given;
  for (const char* name : {"query", "key", "value"}) {
    inputs.push_back(g.placeholder(name, float32, {1, 2, 301, 35}));
    given.push_back(floats_drawn({1, 2, 301, 35}, given.size()));
  }
  const Variable y = attention(inputs[0], inputs[1], inputs[2], {.causal = true});
  Variables outputs = grad(sum(square(y)), inputs);
  outputs.push_back(y);
  const std::vector<Tensor> exact = compile(inputs, outputs)(given);
  for_each_instruction_set([&] {
    const std::vector<Tensor> results = compile(inputs, outputs, {}, mixed())(given);
    CHECK(close(results, exact, 2e-2));
    CHECK_FALSE(close(results, exact, 1e-5));
  });
}

TEST_CASE("bfloat16 precision gives gradients near float32's, with the same bits on any threads", "[function]") {
  const Graph g;
  const auto x = g.placeholder("x", float32, {256, 64});
  const auto w = g.parameter("w", floats_drawn({64, 64}, 3));
  const Variable slope = grad(mean(square(matmul(tanh(matmul(x, w) / 8), w))), w);
  const Tensor xs = floats_drawn({256, 64}, 4);
  const Tensor exact = compile({x}, {slope})(xs)[0];
  const Tensor serial = compile({x}, {slope}, {}, {.threads = 1, .precision = bfloat16})(xs)[0];
  CHECK(close(serial, exact, 1e-2));
  CHECK_FALSE(same_bits(serial, exact));
  CHECK(same_bits(compile({x}, {slope}, {}, {.threads = 3, .precision = bfloat16})(xs)[0], serial));
}

TEST_CASE("bfloat16 precision leaves float64 alone, and other precisions are refused", "[function]") {
  const Graph g;
  const auto x = g.placeholder("x", float64, {32, 32});
  const Variable y = matmul(x, x);
  const Tensor xs = Tensor::uniform(float64, {32, 32}, 5, -1, 1);
  CHECK(same_bits(compile({x}, {y}, {}, mixed())(xs)[0], compile({x}, {y})(xs)[0]));
  CHECK_THROWS_WITH(compile({x}, {y}, {}, {.precision = float16}), says("must be float32 or bfloat16, not float16"));
}

}  // namespace dodiff::testing
