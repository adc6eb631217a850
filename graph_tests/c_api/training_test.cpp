#include <algorithm>
#include <cmath>

#include "c_api/session.hpp"

namespace dodiff::testing {
namespace {

// Fits y = w x to points on the line y = 3 x.
struct Line : Session {
  dodiff_optimizer* optimizer(const char* name, dodiff_options* settings = nullptr) {
    return make<dodiff_optimizer>(dodiff_optimizer_create, name, settings);
  }
  dodiff_function* step(dodiff_optimizer* rule) {
    auto* updates = make<dodiff_updates>(dodiff_updates_create);
    ok(dodiff_updates_minimize(updates, rule, loss, nullptr, 0));
    return compile(inputs, {loss}, updates);
  }
  double slope() { return numbers(make<dodiff_tensor>(dodiff_variable_value, w))[0]; }

  Handles inputs{input("x", {-1}), input("y", {-1})};
  dodiff_variable* w = parameter("w", {}, {1});
  dodiff_variable* loss = op("mean_squared_error", {op("multiply", {inputs[0], w}), inputs[1]});
  std::vector<dodiff_tensor*> data{tensor({2}, {1, -1}), tensor({2}, {3, -3})};
};

}  // namespace

TEST_CASE("every optimiser trains from C") {
  Line s;
  const Names names = s.texts(s.make<dodiff_list>(dodiff_optimizer_names));
  CHECK(names.size() == 11);
  for (const std::string& name : names) {
    INFO(name);
    ok(dodiff_variable_set_number(s.w, 1));
    dodiff_optimizer* optimizer = s.optimizer(name.c_str());
    dodiff_tensor* losses = nullptr;
    const auto ending =
        Session::ask<std::int32_t>(dodiff_fit, optimizer, s.loss, nullptr, 0, s.inputs.data(), s.data.data(),
                                   s.data.data(), 2, s.integer_option("epochs", 5), &losses);
    CHECK(ending == (name == "lbfgs" ? DODIFF_CONVERGED : DODIFF_COMPLETED));
    CHECK(Session::shape(s.keep(losses)).at(1) == 2);
    CHECK(Session::numbers(losses).back() == Approx(std::pow(s.slope() - 3, 2)).margin(1e-12));
    CHECK(Session::numbers(losses).back() < 4);
    if (name == "lbfgs") continue;
    dodiff_function* step = s.step(optimizer);
    const double first = s.run(step, s.data)[0];
    CHECK(s.run(step, s.data)[0] < first);
  }
}

TEST_CASE("the learning rate changes without compiling again") {
  Line s;
  auto* rate = s.make<dodiff_variable>(dodiff_state, s.graph, "rate", s.tensor({}, {0.25}));
  dodiff_options* settings = s.options();
  ok(dodiff_options_set_variable(settings, "lr", rate));
  dodiff_function* step = s.step(s.optimizer("sgd", settings));
  s.run(step, s.data);
  CHECK(s.slope() == 2);
  ok(dodiff_variable_set_number(rate, 0.125));
  s.run(step, s.data);
  CHECK(s.slope() == 2.25);

  dodiff_tensor* output = nullptr;
  refused(dodiff_function_run(step, s.data.data(), 2, nullptr, 0), "has 1 outputs, not 0");
  refused(dodiff_function_run(step, s.data.data(), 1, &output, 1), "takes 2 inputs");
  CHECK(s.slope() == 2.25);
}

TEST_CASE("updates come from given gradients and from assignments") {
  Line s;
  auto* calls = s.make<dodiff_variable>(dodiff_state, s.graph, "calls", s.tensor({}, {0}));
  dodiff_variable* gradient = s.input("gradient", {});
  auto* updates = s.make<dodiff_updates>(dodiff_updates_create);
  ok(dodiff_updates_apply(updates, s.optimizer("sgd", s.integer_option("lr", 2)), &s.w, &gradient, 1));
  ok(dodiff_updates_add(updates, calls, s.op("add", {calls, s.literal(1)})));
  s.run(s.compile({gradient}, {}, updates), {s.tensor({}, {4})}, 0);
  CHECK(s.slope() == -7);
  CHECK(s.evaluate(calls) == Numbers{1});
}

TEST_CASE("L-BFGS minimises from C, and has no updates") {
  Line s;
  dodiff_optimizer* lbfgs = s.optimizer("lbfgs", s.integer_option("iterations", 20));
  double loss = 1;
  std::int64_t iterations = 0;
  CHECK(Session::ask<std::int32_t>(dodiff_lbfgs_minimize, lbfgs, s.loss, &s.w, 1, s.inputs.data(), s.data.data(), 2,
                                   nullptr, &loss, &iterations) == 1);
  CHECK(s.slope() == Approx(3));
  CHECK(loss < 1e-12);
  CHECK(iterations > 0);
  refused(dodiff_updates_minimize(s.make<dodiff_updates>(dodiff_updates_create), lbfgs, s.loss, nullptr, 0),
          "use dodiff_lbfgs_minimize");
  refused(dodiff_lbfgs_minimize(s.optimizer("adam"), s.loss, nullptr, 0, nullptr, nullptr, 0, nullptr, nullptr, nullptr,
                                nullptr),
          "not lbfgs");
}

TEST_CASE("a layer from C follows the mode") {
  Session s;
  CHECK(std::ranges::binary_search(s.texts(s.make<dodiff_list>(dodiff_layer_kinds)), "dropout"));
  const Numbers ones(64, 1);
  dodiff_variable* w = s.parameter("w", {64}, ones);
  dodiff_options* settings = s.options();
  ok(dodiff_options_set_real(settings, "rate", 0.5));
  dodiff_variable* y = s.variables(s.make<dodiff_list>(dodiff_add_layer, "dropout", nullptr, &w, 1, settings))[0];
  CHECK(s.evaluate(y) == ones);
  auto* dropped = s.make<dodiff_variable>(dodiff_training_mode, &y, 1);
  CHECK(std::ranges::count(s.evaluate(dropped), 1) == 0);
  ok(dodiff_graph_reset_modes(s.graph));
  CHECK(s.evaluate(dropped) == ones);

  auto* still = s.make<dodiff_optimizer>(dodiff_optimizer_create, "sgd", s.integer_option("lr", 0));
  const auto in_step = [&](dodiff_variable* output) {
    auto* updates = s.make<dodiff_updates>(dodiff_updates_create);
    ok(dodiff_updates_minimize(updates, still, s.op("sum", {output}), nullptr, 0));
    return s.run(s.compile({}, {output}, updates));
  };
  CHECK(std::ranges::count(in_step(y), 1) == 0);
  CHECK(in_step(s.make<dodiff_variable>(dodiff_inference_mode, &y, 1)) == ones);
}

TEST_CASE("the options of compile reach it") {
  Session s;
  dodiff_variable* y = s.op("log", {s.parameter("w", {}, {-1})});
  dodiff_function* function = nullptr;
  const auto compile = [&](dodiff_options* options) {
    return dodiff_compile(nullptr, 0, &y, 1, nullptr, options, &function);
  };
  refused(compile(s.integer_option("threads", -1)), "threads");
  refused(compile(s.integer_option("threads", 4294967297)), "out of range");
  refused(compile(s.integer_option("cache_bytes", -1)), "cache_bytes");
  dodiff_options* options = s.integer_option("threads", 1);
  ok(dodiff_options_set_dtype(options, "precision", DODIFF_INT8));
  refused(compile(options), "float32 or bfloat16");
  ok(dodiff_options_set_dtype(options, "precision", DODIFF_BFLOAT16));
  ok(dodiff_options_set_flag(options, "check_finite", 1));
  dodiff_tensor* output = nullptr;
  refused(dodiff_function_run(s.compile({}, {y}, nullptr, options), nullptr, 0, &output, 1), "\n  As a result",
          DODIFF_NUMERICAL);
}

}  // namespace dodiff::testing
