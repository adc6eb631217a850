#include "runtime/plan.hpp"

#include "runtime/executor.hpp"
#include "runtime/plan_verifier.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

using runtime::Plan;
using Region = Plan::Region;

// a = 2x, b = 2a, and the output is a + b.
Plan two_temporaries() {
  const auto operand = [](std::size_t buffer) { return Plan::Operand{.buffer = buffer, .type = {float64, {2}}}; };
  return {
      .buffers = {{Region::input, 0, 16}, {Region::arena, 64, 16}, {Region::arena, 128, 16}, {Region::output, 0, 16}},
      .steps = {{.op = "add", .name = "a", .inputs = {operand(0), operand(0)}, .outputs = {operand(1)}},
                {.op = "add", .name = "b", .inputs = {operand(1), operand(1)}, .outputs = {operand(2)}},
                {.op = "add", .name = "y", .inputs = {operand(1), operand(2)}, .outputs = {operand(3)}}},
      .outputs = {{float64, {2}}},
      .workspace_bytes = 192,
      .in_place = {false},
      .commit_step = 3};
}

}  // namespace

TEST_CASE("a plan written by hand is verified, printed, compared and run", "[plan]") {
  const Plan plan = two_temporaries();
  CHECK_NOTHROW(verify(plan));
  CHECK_THAT(describe(plan, true), says("2  add \"y\" (float64[2], float64[2]) -> float64[2]\n") &&
                                       says("(arena 64, arena 128) -> output 0\n"));
  Plan other = two_temporaries();
  CHECK(other == plan);
  other.steps[1].inputs[0].strides = {0};
  CHECK(other != plan);

  const auto add = [](const KernelCall& call) {
    for (int i = 0; i < 2; ++i) call.output<double>()[i] = call.input<double>(0)[i] + call.input<double>(1)[i];
  };
  const Tensor result = Tensor::zeros(float64, {2});
  runtime::Executor executor(1, false);
  executor.arguments = {reals({1, 10})};
  executor.outputs = {result.bytes()};
  executor.run({plan, {add, add, add}});
  CHECK(identical(result, reals({6, 60})));
}

TEST_CASE("the plan verifier names what is wrong", "[plan]") {
  const auto verify_after = [](const std::function<void(Plan&)>& change) {
    Plan plan = two_temporaries();
    change(plan);
    verify(plan);
  };
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.buffers[2].place = 72; }),
                    says("step 1, add \"b\"") && says("writes over buffer 1"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.buffers[2].place = 64; }), says("writes over buffer 1"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.workspace_bytes = 136; }), says("past the end"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { std::swap(plan.steps[0], plan.steps[1]); }), says("before anything"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.steps[0].inputs[0].offset = 1; }), says("outside buffer 0"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.steps[0].inputs[0].strides = {-1}; }), says("outside buffer 0"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.steps[0].outputs[0].buffer = 0; }), says("writes an input"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) { plan.steps.pop_back(); }), says("no step writes output 0"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) {
                      plan.steps[2].workspace_offset = 128;
                      plan.steps[2].workspace_bytes = 8;
                    }),
                    says("writes over buffer 2"));
  CHECK_THROWS_WITH(verify_after([](Plan& plan) {
                      plan.commit_step = 2;
                      plan.steps[2].infallible = false;
                    }),
                    says("can fail after"));
}

}  // namespace dodiff::testing
