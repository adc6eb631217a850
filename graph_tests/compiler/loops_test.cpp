#include <string>

#include "compiler/model.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/error.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

// The lines of a plan that are inside a loop.
std::string inner_steps(const std::string& plan) {
  std::string inner;
  for (std::size_t at = 0; at < plan.size(); at = plan.find('\n', at) + 1) {
    if (plan.compare(at, 6, "      ") == 0) inner += plan.substr(at, plan.find('\n', at) + 1 - at);
  }
  return inner;
}

ScanResult gated_layer(Model& model, std::int64_t steps, std::int64_t batch, std::int64_t width,
                       const ScanOptions& options = {}, bool input_first = false) {
  const Variable x = model.input({steps, batch, 5});
  const Variable input = model.input({5, 2 * width});
  const Variable bias = model.input({2 * width});
  const Variable recurrent = model.input({2 * width, width});
  const Variable head = model.input({width, 3});
  const auto cell = [&](const Variables& h, const Variables& slices) {
    Variable from_input = input_first ? matmul(slices[0], input) : Variable();
    const Variable from_state = matmul(h[0], transpose(recurrent));
    if (!input_first) from_input = matmul(slices[0], input);
    const Variables gates = split(from_input + bias + from_state, 2, -1);
    const Variable next = h[0] + sigmoid(gates[0]) * (tanh(gates[1]) - h[0]);
    return ScanResult{.carries = {next}, .outputs = {matmul(next, head)}};
  };
  return scan(cell, {model.input({batch, width})}, {x}, options);
}

TEST_CASE("a recurrent layer runs forwards once, with only its recurrent products inside", "[loops]") {
  Model model;
  const ScanResult layer = gated_layer(model, 6, 3, 8, {.reverse = GENERATE(false, true)});
  const std::string plan = model.plan(model.with_gradients({layer.carries[0], layer.outputs[0]}));
  INFO(plan);
  CHECK(occurrences(plan, " scan \"") == 2);
  CHECK(occurrences(inner_steps(plan), "packed_matmul+") == 2);
  CHECK(occurrences(inner_steps(plan), " matmul") + occurrences(inner_steps(plan), "+matmul") == 0);
}

TEST_CASE("threads take their own rows of a batch, however it divides", "[loops]") {
  Model model;
  const std::int64_t batch = GENERATE(24, 37, 43);
  const std::int64_t width = GENERATE(24, 37);
  const bool input_first = GENERATE(false, true);
  const ScanResult layer = gated_layer(model, 9, batch, width, {.reverse = batch == 37}, input_first);
  const std::string plan = model.plan(model.with_gradients(layer.outputs));
  INFO(plan);
  CHECK(occurrences(plan, " split_scan \"") == 2);

  Model wide;
  CHECK(occurrences(wide.plan(gated_layer(wide, 3, 131, 40).outputs), "split_scan") == 1);

  // Weights that outgrow the cache are worth reading once for each part only if it has enough rows.
  Model heavy;
  CHECK(occurrences(heavy.plan(gated_layer(heavy, 2, batch + 10, 190).outputs), "split_scan") == (batch == 43 ? 1 : 0));
}

TEST_CASE("a loop keeps its rows together if a step mixes them", "[loops]") {
  // Every matrix is square, so no shape tells the rows from anything else.
  using Step = std::function<Variable(const Variable& h, const Variable& w)>;
  const std::vector<std::pair<Step, bool>> steps{
      {[](auto& h, auto& w) { return matmul(h, w) + sum(w, 0); }, true},
      {[](auto& h, auto& w) { return softmax(h * w) - max(h, 1, true); }, true},
      {[](auto& h, auto& w) { return concatenate({slice(h, 8, 48, 1), slice(w, 0, 8, 1)}, 1); }, true},
      {[](auto& h, auto& w) { return reshape(transpose(reshape(h + w, {48, 6, 8}), {0, 2, 1}), {48, 48}); }, true},
      {[](auto& h, auto& w) { return matmul(w, h); }, false},
      {[](auto& h, auto& /*w*/) { return matmul(h, h); }, false},
      {[](auto& h, auto& w) { return matmul(h, w) + w; }, true},
      {[](auto& h, auto& w) { return matmul(h, w, {.transpose_a = true}); }, false},
      {[](auto& h, auto& w) { return h * w + mean(h, 1); }, false},
      {[](auto& h, auto& w) { return h * w - mean(h, 0, true); }, false},
      {[](auto& h, auto& w) { return softmax(h + w, 0); }, false},
      {[](auto& h, auto& w) { return flip(h, 0) + w; }, false},
      {[](auto& h, auto& w) { return transpose(h) + w; }, false},
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Model model;
    const Variable w = model.input({48, 48});
    const auto body = [&](const Variables& h, const Variables& /*none*/) {
      return ScanResult{.carries = {tanh(steps[i].first(h[0], w) / 4)}};
    };
    const Variables last = scan(body, {model.input({48, 48})}, {}, {.length = 25}).carries;
    CAPTURE(i);
    CHECK(occurrences(model.plan(last), "split_scan") == (steps[i].second ? 1 : 0));
    model.plan(model.with_gradients(last));
  }
}

TEST_CASE("products leave a loop in every arrangement", "[loops]") {
  const MatmulOptions options{.transpose_a = GENERATE(false, true), .transpose_b = GENERATE(false, true)};
  Model model;
  const Variable w = model.input({4, 4});
  const Variable table = model.input({5, 4, 4});
  const auto body = [&](const Variables& c, const Variables& x, const Variable& index) {
    const Variable h = tanh(matmul(c[0], w, options) + matmul(gather(table, index), w, options));
    const Variable vector = tanh(matmul(w, matmul(c[3], w, options), options));
    const Variable total = (matmul(h, x[0], options) + matmul(x[0], h, options)) + (sin(h) + c[1]);
    // The third carry is read by more than its sum, so its product must stay.
    return ScanResult{.carries = {h, total, c[2] + matmul(h, h, options), vector},
                      .outputs = {c[2], matmul(h, w, options), x[0], w}};
  };
  const Variables initial{model.input({4, 4}), model.input({4, 4}), model.input({4, 4}), model.input({4})};
  ScanResult result = scan(body, initial, {model.input({5, 4, 4})});
  for (const Variable& output : result.outputs) result.carries.push_back(output);
  model.plan(model.with_gradients(model.with_gradients(result.carries)));
}

TEST_CASE("what nothing reads is dropped from loops and branches", "[loops]") {
  Model model;
  const Variable x = model.input({3});
  const auto step = [](const Variables& c) { return Variables{c[0] + 1, sin(c[1]), c[2]}; };
  const auto body = [&](const Variables& c, const Variables& /*none*/) {
    return ScanResult{.carries = step(c), .outputs = {sin(c[0])}};
  };
  const Variables scanned = scan(body, {x, x, x}, {}, {.length = 4}).carries;
  const Variables looped = while_loop([](const Variables& c) { return sum(c[0]) < 9; }, step, {x, x, x});
  const Variables chosen = cond(sum(x) > 0, [&] { return step({x, x, x}); }, [&] { return step({-x, x, x}); });
  CHECK(occurrences(model.plan({scanned[0], scanned[2], looped[0], looped[2], chosen[0]}), "sin") == 0);
}

TEST_CASE("nothing that can fail is moved out of a loop that may not run", "[loops]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {3});
  const Variable index = g.placeholder("index", int64, {});
  const auto step = [&](const Variables& c) { return Variables{c[0] + exp(gather(x, index)) + cos(x)}; };
  const Function function =
      compile({x, index}, while_loop([](const Variables& c) { return sum(c[0]) < 9; }, step, {x}));
  const Tensor large = Tensor::full(float64, {3}, 5);
  CHECK(same_bits(function(large, Tensor::scalar(std::int64_t{7}))[0], large));
  CHECK_THROWS_AS(function(Tensor::zeros(float64, {3}), Tensor::scalar(std::int64_t{7})), Error);
  CHECK(occurrences(inner_steps(function.describe_plan({x.type(), index.type()})), "cos") == 0);
}

TEST_CASE("the gradient of a large while loop is planned for each number of trips", "[loops]") {
  Model model;
  const Variable w = model.input({80, 80});
  const Variable x = model.input({80, 80});
  const auto step = [&](const Variables& c) { return Variables{tanh(matmul(c[0], w) / 4), c[1] + 1}; };
  const auto goes_on = [](const Variables& c) { return c[1] < 3; };
  const Variables outputs = model.with_gradients({while_loop(goes_on, step, {x, model.input({})})[0]});
  const Function planned = compile(model.inputs, outputs);
  const Function interpreted = compile(model.inputs, outputs, {}, {.optimize = false});
  for (const double start : {0.0, 5.0, 2.0, -4.0}) {
    model.values.back() = Tensor::scalar(start);
    CHECK(close(planned(model.values), interpreted(model.values), 1e-10));
  }
}

TEST_CASE("a checkpointed loop from a file still runs forwards once", "[loops]") {
  Model model;
  model.graph.set_outputs(model.with_gradients(gated_layer(model, 9, 3, 4, {.checkpoint = true}).carries));
  const int loops = occurrences(model.plan(model.graph.outputs()), " scan \"");
  CHECK(loops == 5);
  model.graph = from_json(to_json(model.graph));
  for (Variable& input : model.inputs) input = model.graph[input.name()];
  CHECK(occurrences(model.plan(model.graph.outputs()), " scan \"") == loops);
}

TEST_CASE("checkpoints keep fewer values", "[loops]") {
  const auto peak_memory = [](const std::function<Variable(const Variable&)>& function) {
    Model model;
    const Variable x = model.input({64, 64});
    const Variables outputs{grad(square(function(x)), x)};
    model.plan(outputs);
    return compile({x}, outputs, {}, {.threads = 1}).peak_memory(model.types());
  };
  const GraphFunction layers = [](Variables x) {
    for (int layer = 0; layer < 8; ++layer) x[0] = tanh(matmul(x[0], x[0]) / 8 + x[0]);
    return x;
  };
  const auto blocks = [&](bool checkpointed) {
    return peak_memory([&](const Variable& x) {
      Variables h{x};
      for (int block = 0; block < 8; ++block) h = checkpointed ? checkpoint(layers, h) : layers(h);
      return h[0];
    });
  };
  CHECK(2 * blocks(true) < blocks(false));
  const auto loop = [&](bool checkpointed) {
    const auto body = [](const Variables& h, const Variables& /*none*/) { return ScanResult{.carries = {sin(h[0])}}; };
    return peak_memory(
        [&](const Variable& x) { return scan(body, {x}, {}, {.length = 110, .checkpoint = checkpointed}).carries[0]; });
  };
  CHECK(3 * loop(true) < loop(false));
}

}  // namespace
}  // namespace dodiff::testing
