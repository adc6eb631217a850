#include "compiler/model.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/optimizers.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kInputs = 331;
constexpr std::int64_t kOutputs = 413;

// A layer whose weights are larger than its batches, and whose sizes fill no tile.
struct WideLayer {
  // A large epsilon makes the step depend on the gradient's size, and not only on its sign.
  Function step(const CompileOptions& options, const Variables& outputs = {}) const {
    return compile({x, labels}, outputs, Adam{.lr = 0.1, .epsilon = 0.1}.minimize(loss), options);
  }

  Tensor trained(const CompileOptions& options) const {
    const Function function = step(options);
    for (const std::int64_t batch : {37, 1, 90, 37}) function(rows(batch), Tensor::zeros(int64, {batch}));
    return w.value();
  }

  static Tensor rows(std::int64_t batch) { return Tensor::uniform(float32, {batch, kInputs}, 2, -1, 1); }

  Graph graph;
  Variable x = graph.placeholder("x", float32, {"batch", kInputs});
  Variable labels = graph.placeholder("labels", int64, {"batch"});
  Variable w = graph.parameter("w", Tensor::uniform(float32, {kInputs, kOutputs}, 1, -0.1, 0.1));
  Variable loss = cross_entropy(matmul(x, w), labels);
};

int fused_steps(const Function& function, std::int64_t batch) {
  return occurrences(function.describe_plan({{float32, {batch, kInputs}}, {int64, {batch}}}), "matmul+adam_update");
}

}  // namespace

TEST_CASE("Adam is fused with the product that makes a wide gradient", "[passes]") {
  const WideLayer layer;
  CHECK(fused_steps(layer.step({}), 37) == 1);
  CHECK(fused_steps(layer.step({}), 4000) == 0);
  const Tensor expected = WideLayer().trained({.optimize = false});
  for_each_instruction_set([&] {
    const Tensor serial = WideLayer().trained({.threads = 1});
    CHECK(close(serial, expected, 1e-5));
    CHECK(same_bits(WideLayer().trained({.threads = 3}), serial));
  });
  CHECK(close(WideLayer().trained({.precision = bfloat16}), expected, 1e-2));
}

TEST_CASE("a gradient that something else reads is stored", "[passes]") {
  const WideLayer layer;
  CHECK(fused_steps(layer.step({}, {sum(square(grad(layer.loss, layer.w)))}), 37) == 0);
}

TEST_CASE("a fused update commits nothing if the step fails", "[passes]") {
  const WideLayer layer;
  const Tensor before = layer.w.value().clone();
  CHECK_THROWS(layer.step({})(WideLayer::rows(2), Tensor({2}, Sizes{0, kOutputs})));
  CHECK(same_bits(layer.w.value(), before));
}

}  // namespace dodiff::testing
