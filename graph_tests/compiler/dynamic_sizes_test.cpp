#include <cmath>

#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

// Checks the outputs, and the gradients by the first input, against the interpreter for each of some calls.
void check_calls(const Variables& inputs, const Variable& output, const std::vector<Tensors>& calls) {
  const Variable slope = grad(sum(sin(output)), inputs[0]);
  const Variables outputs{output, slope, grad(sum(square(slope)), inputs[0])};
  const Function planned = compile(inputs, outputs);
  const Function plain = compile(inputs, outputs, {}, {.optimize = false});
  for (int round = 0; round < 2; ++round) {
    for (const Tensors& call : calls) CHECK(close(planned(call), plain(call), 1e-12));
  }
}

}  // namespace

TEST_CASE("sizes may depend on data", "[function][dynamic]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const std::vector<Tensors> calls{{reals({1, -2, 3, 3})}, {reals({-1, -2, -3, -4})}, {reals({2, 2, 2, -1})},
                                   {reals({1, 2, 3, 4})},  {reals({5, 1})},           {reals({})}};
  const auto positives = [](const Variable& values) { return boolean_mask(values, values > 0); };
  SECTION("masks") {
    check_calls({x}, positives(x) * sum(x), calls);
    check_calls({x}, positives(positives(x) - 2), calls);
    const WithoutPrograms tensors_only;
    const Function function = compile({x}, {square(positives(exp(x) * 2 - 2))});
    CHECK(close(function(reals({0, std::log(2), -1}))[0], reals({4})));
    CHECK_THAT(function.describe_plan({{float64, {30}}}), says("exp+multiply+subtract") && says("planned once"));
  }
  SECTION("nonzero") { check_calls({x}, gather(x, reshape(nonzero(x > 1), -1)), calls); }
  SECTION("unique") {
    const Unique found = unique(x);
    check_calls({x}, found.values * cast(found.counts, float64), calls);
  }
  SECTION("a computed shape") {
    const Variable rows = cast(sum(x) > 5, int64) + 1;
    check_calls({x}, sum(reshape(x, stack({rows, floor_divide(size_at(x, 0), rows)})), 0), calls);
  }
  SECTION("a fed shape") {
    const Variable shape = graph.placeholder("shape", int64, {"rank"});
    const Variable y = sum(reshape(x, shape), -1);
    const Tensor six = drawn({6});
    check_calls({x, shape}, y, {{six, integers({2, 3})}, {six, integers({3, 2})}, {six, integers({1, -1, 3})}});
    CHECK_THROWS_WITH(compile({x, shape}, {y})(six, integers({4, 2})), says("reshape"));
  }
  SECTION("in a loop and a branch") {
    const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
      return {.carries = {sin(carries[0]) + 0.02 * sum(square(positives(x - slices[0] + carries[0])))}};
    };
    check_calls({x}, scan(body, {sum(x) * 0.1}, {x}).carries[0], calls);
    const std::function<Variable()> masked = [&] { return sum(square(positives(x))); };
    check_calls({x}, cond(sum(x) > 0, masked, [&] { return sum(x); }), calls);
    const auto goes_on = [&](const Variables& carries) { return size_at(positives(carries[0]), 0) > 1; };
    const auto lowers = [&](const Variables& carries) { return Variables{carries[0] - mean(positives(carries[0]))}; };
    check_calls({x}, while_loop(goes_on, lowers, {x})[0], calls);
  }
  SECTION("with updates and draws") {
    const Variable total = graph.state("total", Tensor::scalar(0.0));
    const Variable kept = positives(x);
    const Variable noise = random_uniform(graph, float64, {});
    const Function step = compile({x}, {noise, sum(kept * 0) + noise}, {{total, total + sum(kept)}});
    for (const Tensors& call : calls) {
      const Results results = step(call);
      CHECK(same_bits(results[0], results[1]));
    }
    CHECK(total.value().item<double>() == 29);
  }
}

TEST_CASE("a branch whose sizes depend on data treats subnormals as its function does", "[function][dynamic]") {
  const CompileOptions options{.optimize = GENERATE(true, false), .flush_subnormals = GENERATE(true, false)};
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2});
  const Variable w = graph.parameter("w", reals({0}));
  const std::function<Variable()> masked = [&] { return sum(boolean_mask(x, x < 1) * 2); };
  const Variable y = cond(sum(x) > 0, masked, [&] { return sum(x); });
  const Function step = compile({x}, {y}, {{w, w + 1}}, options);
  CHECK((step(reals({1e-310, 5}))[0].item<double>() == 0) == options.flush_subnormals);
}

}  // namespace dodiff::testing
