#include <algorithm>

#include "base/message.hpp"
#include "compiler/model.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "function/allocations.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

int times_planned = 0;

// A copy of x, whose op counts how often it is bound to shapes.
Variable counted(const Variable& x) {
  static const OpDef& record = register_op({
      .name = "counts_plans",
      .infer = same_as_input,
      .kernel =
          [](const KernelContext& op) {
            ++times_planned;
            return tensor_kernel([](const TensorCall& call) {
              std::ranges::copy(call.inputs[0].values<double>(), call.outputs[0].data<double>());
            })(op);
          },
  });
  return apply_op(record.name, {x});
}

}  // namespace

TEST_CASE("a function plans once for each batch size, and forgets past its bound", "[function][cache]") {
  const Graph graph;
  // With no declared rank, each plan makes the kernel exactly once.
  const Variable x = graph.placeholder("x", float64, Shape::unknown_rank());
  const auto plans_made = [&](const CompileOptions& options, const Sizes& batches) {
    const Function function = compile({x}, {counted(x)}, {}, options);
    times_planned = 0;
    for (const std::int64_t batch : batches) CHECK(same_bits(function(drawn({batch, 2}))[0], drawn({batch, 2})));
    return times_planned;
  };
  CHECK(plans_made({}, {3, 1, 3, 0, 7, 1, 3}) == 3);
  CHECK(plans_made({.cache_bytes = 0}, {3, 3, 1, 1, 3}) == 3);
  // The size that keeps coming back stays while those between are dropped.
  Sizes batches;
  for (std::int64_t batch = 2; batch < 42; ++batch) batches.insert(batches.end(), {1, batch});
  batches.push_back(2);
  CHECK(plans_made({.cache_bytes = 20'000}, batches) == 42);
}

TEST_CASE("a function binds each of its named sizes once", "[function][cache]") {
  const Variable x = Graph().placeholder("x", float64, {"batch", 2});
  const Function function = compile({x}, {counted(x)});
  const auto kernels_made = [&] {
    times_planned = 0;
    for (const std::int64_t batch : {3, 1, 100, 101, 1000}) function(drawn({batch, 2}));
    return times_planned;
  };
  CHECK(kernels_made() >= 5);
  CHECK(kernels_made() == 0);
}

TEST_CASE("a function keeps many large plans only once their shapes have come back", "[function][cache]") {
  constexpr int kShapes = 40;
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, Shape::unknown_rank());
  // Each plan holds a folded constant of 1 MB, which depends on its shape.
  const Variable table = graph.constant(Tensor::zeros(float64, {1 << 17})) + cast(shape_of(x), float64);
  const Function function = compile({x}, {counted(x), table});
  const auto plans_made = [&] {
    times_planned = 0;
    for (std::int64_t size = 1; size <= kShapes; ++size) function(drawn({size}));
    return times_planned;
  };
  CHECK(plans_made() == kShapes);
  CHECK(plans_made() > kShapes / 2);
  CHECK(plans_made() + plans_made() == 0);
}

TEST_CASE("a chain of sizes that depend on data is planned once, at a cost that is linear in it",
          "[function][dynamic]") {
  const bool with_gradient = GENERATE(false, true);
  const auto costs = [&](int links) {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {"n"});
    Variable y = x;
    for (int link = 0; link < links; ++link) {
      y = y * graph.parameter(message("w{}", link), Tensor::scalar(1.0));
      y = boolean_mask(y, y > -2 + link * 1e-2);
    }
    const Variable total = sum(y);
    const Variables outputs{counted(with_gradient ? grad(total, x) : y), total};
    const Function function = compile({x}, outputs, {}, {.threads = 1, .cache_bytes = 1000});
    const Tensor values = drawn({200});
    const std::size_t at_start = allocations().count;
    function(values);
    const std::size_t after_first = allocations().count;
    times_planned = 0;
    const Results results = function(values);
    const std::pair<std::size_t, std::size_t> counts{after_first - at_start, allocations().count - after_first};
    CHECK(times_planned == 0);
    CHECK(close(results, eval(outputs, {{x, values}}), 1e-12));
    return counts;
  };
  const auto [first, steady] = costs(60);
  const auto [longer_first, longer_steady] = costs(240);
  CHECK(longer_first < 5 * first);
  CHECK(longer_steady < 5 * steady);
}

TEST_CASE("a new size early in a chain does not plan the later links again", "[function][dynamic]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const Variable scaled = x * sum(boolean_mask(x, x > 0));
  const Function function = compile({x}, {counted(boolean_mask(scaled, abs(scaled) > 0))});
  times_planned = 0;
  for (const Tensor& value : {reals({1, -1, -1}), reals({1, 1, -1}), reals({1, 1, 1})}) function(value);
  CHECK(times_planned == 1);
}

TEST_CASE("more than a thousand small plans are kept once they have come back", "[function][cache]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Function function = compile({x}, {counted(x)});
  for (int round = 0; round < 3; ++round) {
    times_planned = 0;
    for (std::int64_t size = 1; size <= 1100; ++size) function(Tensor::zeros(float64, {size}));
  }
  CHECK(times_planned == 0);
}

TEST_CASE("sizes that come again are not planned again, nor is a new offset", "[function][dynamic]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const Variable start = graph.placeholder("start", int64, {});
  const Function masked = compile({x}, {counted(x), counted(boolean_mask(x, x > 0))});
  times_planned = 0;
  for (const Tensor& value : {reals({1, 1, 0}), reals({1, 0, 0}), reals({0, 2, 2}), reals({0, 0, 3})}) masked(value);
  CHECK(times_planned == 3);

  const Function window = compile({x, start}, {counted(dynamic_slice(x, start, 2))});
  times_planned = 0;
  CHECK(same_bits(window(reals({1, 2, 3}), Tensor::scalar<std::int64_t>(0))[0], reals({1, 2})));
  CHECK(same_bits(window(reals({1, 2, 3}), Tensor::scalar<std::int64_t>(1))[0], reals({2, 3})));
  CHECK(times_planned == 1);
}

}  // namespace dodiff::testing
