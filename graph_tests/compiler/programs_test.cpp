// Which parts of a function become register programs, and what users see of them.
#include <cstdlib>

#include "compiler/model.hpp"
#include "dodiff/dodiff.hpp"
#include "support/instruction_sets.hpp"
#include "support/system.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

// A pendulum's state after one step, from a vector of two elements.
Variable swing(const Variable& state, const Variable& length) {
  const Variable angle = select(state, 0, 0);
  const Variable speed = select(state, 0, 1) - 0.1 * sin(angle) / (2 + length);
  return stack({angle + 0.1 * speed, where(speed > 0, speed * 0.9, speed)});
}

bool is_one_step(const std::string& plan, const std::string& op) {
  return plan.starts_with("1 steps") && occurrences(plan, op) == 1;
}

TEST_CASE_METHOD(Model, "a graph of scalars is a program, with its loops and branches", "[programs]") {
  const Variable length = input({});
  const Variable pushes = input({300});
  const auto step = [&](const Variables& carries, const Variables& push) -> ScanResult {
    const Variable next = swing(carries[0] + push[0], length);
    return {{cond(push[0] > 0, [&] { return next * 0.5; }, [&] { return tanh(next); })}, {sum(next)}};
  };
  const ScanResult loop = scan(step, {input({2})}, {pushes});
  const std::string plan = plan_with_programs(with_gradients({loop.carries[0], loop.outputs[0]}));
  CHECK(occurrences(plan, " scan ") + occurrences(plan, " cond ") == 0);

  const Variables end =
      while_loop([](const Variables& c) { return c[0] < 5; },
                 [&](const Variables& c) -> Variables { return {c[0] + exp(length), swing(c[1], length)}; },
                 {length, inputs.back()});
  CHECK(is_one_step(plan_with_programs({sum(end[1]) * 2}), "scalar_program"));
}

TEST_CASE_METHOD(Model, "the gradient of many single elements is one step, however often each is read", "[programs]") {
  const Variable x = input({200});
  Variable total = square(select(x, 0, 0));
  for (int i = 1; i < 200; ++i) total = total + sin(select(x, 0, i) - select(x, 0, i - 1)) * select(x, 0, i);
  CHECK(is_one_step(plan_with_programs({total, grad(total, x)}), "scalar_program"));
}

TEST_CASE("under vmap, the lanes are samples", "[programs]") {
  const std::int64_t rows = GENERATE(17, 100, 5003);
  for_each_instruction_set([&] {
    Model model;
    const Variable length = model.input({});
    const Variable states = model.input({rows, 2});
    const auto twice = [&](const Variables& one) { return Variables{swing(swing(one[0], length), length)}; };
    const Variables ends = vmap(twice, {states});
    CHECK(occurrences(model.plan_with_programs(ends), "lane_program") == 1);
    const Variables outputs = model.with_gradients(ends);
    model.plan_with_programs(outputs);

    const std::vector<Tensor> translated = compile(model.inputs, outputs)(model.values);
    set_variable("DODIFF_JIT", "0");
    const std::vector<Tensor> interpreted = compile(model.inputs, outputs)(model.values);
    set_variable("DODIFF_JIT", "");
    CHECK(same_bits(interpreted, translated));
  });
}

TEST_CASE_METHOD(Model, "a long chain of arithmetic is a program, unless it mostly calls functions", "[programs]") {
  const Variable a = input({40, 300});
  const Variable b = input({40, 300});
  Variable polynomial = a;
  Variable waves = a;
  for (int i = 0; i < 6; ++i) {
    polynomial = polynomial * b + 0.5;
    waves = sin(waves) + b;
  }
  CHECK(is_one_step(plan_with_programs({polynomial, polynomial > 0.7}), "lane_program"));
  CHECK(occurrences(plan_with_programs({waves}), "program") == 0);
}

TEST_CASE("an error in a program names its node, and commits nothing", "[programs]") {
  const Graph graph;
  const Variable table = graph.parameter("table", drawn({100}));
  const Variable count = graph.state("count", Tensor::scalar(0.0));
  const Variable places = graph.placeholder("places", int64, {3});
  const auto step = [&](const Variables& total, const Variables& at) -> ScanResult {
    return {{total[0] + gather(table, 100 / at[0]).named("picked")}};
  };
  const Variable total = scan(step, {count}, {places}).carries[0].named("total");
  const Function function = compile({places}, {total}, {{count, count + 1}});
  REQUIRE_THAT(function.describe_plan({{int64, {3}}}), says("scalar_program"));
  CHECK_THROWS_WITH(function(integers({2, 1, 3})),
                    R"(scan "total": gather "picked": index 100 is out of range for an axis of size 100)");
  CHECK_THROWS_WITH(function(integers({2, 0, 3})), says("integer division by zero"));
  CHECK(count.value().item<double>() == 0);

  const Tensor good = integers({2, -1, 3});
  const std::vector<double> values = table.value().to_vector<double>();
  CHECK(function(good)[0].item<double>() == values[50] + values[0] + values[33]);
}

TEST_CASE("a user's op can say what it lowers to", "[programs]") {
  OpDef record = op_named("negative");
  record.name = "unrolled_twice";
  record.onnx_name = record.tensorflow_name = "";
  record.samediff_names = {};
  record.unroll = [](const UnrollContext& op) { return Registers{op[0] * 2}; };
  register_op(record);
  record.name = "unrolled_wrongly";
  record.unroll = [](const UnrollContext& op) { return Registers{op[0] > 2}; };
  register_op(record);

  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {});
  // The rule differs from the loop, so the result shows which has run.
  CHECK(compile({x}, {apply_op("unrolled_twice", {x + 1}) + 1})(Tensor::scalar(2.0))[0].item<double>() == 7);
  CHECK_THROWS_WITH(compile({x}, {apply_op("unrolled_wrongly", {x + 1}) + 1})(Tensor::scalar(2.0)),
                    says("unrolled_wrongly") && says("unroll rule"));
}

}  // namespace
}  // namespace dodiff::testing
