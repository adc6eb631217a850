#include "dodiff/by_name.hpp"

#include "dodiff/io.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/math.hpp"
#include "support/catch.hpp"

namespace dodiff {
namespace {

using testing::says;

// The graph that a step of the optimiser adds, which holds all its settings.
std::string step_graph(const Optimizer& optimizer) {
  const Graph graph;
  optimizer.minimize(square(graph.parameter("w", 1.0)));
  return to_json(graph);
}

void check_optimizer(const std::string& name, const Attributes& settings, const Recipe& expected) {
  INFO(name);
  CHECK(step_graph(std::get<Optimizer>(optimizer_named(name, settings))) == step_graph(expected));
}

template <class Rule>
void check_like_adam(const std::string& name) {
  check_optimizer(name, {}, {Rule{}});
  check_optimizer(name, {{"lr", 2}, {"beta1", 0.1}, {"beta2", 0.2}, {"epsilon", 0.3}, {"weight_decay", 0.4}},
                  {Rule{.lr = 2, .beta1 = 0.1, .beta2 = 0.2, .epsilon = 0.3, .weight_decay = 0.4}});
}

}  // namespace

TEST_CASE("an optimiser by name equals the one of that type") {
  check_like_adam<Adam>("adam");
  check_like_adam<AdamW>("adamw");
  check_like_adam<AdaMax>("adamax");
  check_like_adam<AdaBelief>("adabelief");
  check_like_adam<AMSGrad>("amsgrad");
  check_like_adam<Nadam>("nadam");
  check_optimizer("nadam", {{"momentum_decay", 0.5}}, {Nadam{.momentum_decay = 0.5}});
  check_optimizer("sgd", {{"momentum", 0.5}, {"nesterov", true}}, {SGD{.momentum = 0.5, .nesterov = true}});
  check_optimizer("adagrad", {{"initial_sum", 2}, {"epsilon", 0.5}}, {AdaGrad{.initial_sum = 2, .epsilon = 0.5}});
  check_optimizer("adadelta", {{"rho", 0.25}, {"epsilon", 0.5}}, {AdaDelta{.rho = 0.25, .epsilon = 0.5}});
  check_optimizer("rmsprop", {{"alpha", 0.1}, {"epsilon", 0.2}, {"momentum", 0.3}, {"centered", true}},
                  {RMSProp{.alpha = 0.1, .epsilon = 0.2, .momentum = 0.3, .centered = true}});
  check_optimizer("sgd", {{"accumulate", 2}, {"clip_value", 3}, {"clip_norm", 4}, {"l1", 5}, {"l2", 6}},
                  {.optimizer = SGD{}, .accumulate = 2, .clip_value = 3, .clip_norm = 4, .l1 = 5, .l2 = 6});
  const auto search = std::get<LBFGS>(optimizer_named("lbfgs", {{"iterations", 2}, {"history", 3}, {"tolerance", 4}}));
  CHECK((search.iterations == 2 && search.history == 3 && search.tolerance == 4));
}

TEST_CASE("a layer by name equals the function of that name") {
  const auto check = [](const std::string& kind, DType dtype, const Attributes& settings,
                        const std::function<void(const Variable&)>& expected) {
    INFO(kind);
    const Graph named;
    const Graph called;
    add_layer(kind, "a", {named.placeholder("x", dtype, {2, 4, 6})}, settings);
    expected(called.placeholder("x", dtype, {2, 4, 6}));
    CHECK(to_json(named) == to_json(called));
  };
  using In = const Variable&;
  check("dense", float32, {{"units", 3}, {"bias", false}, {"frozen", true}},
        [](In x) { layers::dense(x, "a", 3, {.bias = false, .frozen = true}); });
  check("conv", float32, {{"channels", 4}, {"kernel", 3}, {"strides", 2}, {"pads", Sizes{1, 0}}, {"groups", 2}},
        [](In x) { layers::conv(x, "a", 4, {3}, {.strides = 2, .pads = {1, 0}, .groups = 2}); });
  check("batch_norm", float32, {{"axis", 2}, {"momentum", 0.5}},
        [](In x) { layers::batch_norm(x, "a", {.axis = 2, .momentum = 0.5}); });
  check("layer_norm", float32, {{"axis", 1}}, [](In x) { layers::layer_norm(x, "a", {.axis = 1}); });
  check("group_norm", float32, {{"groups", 2}}, [](In x) { layers::group_norm(x, "a", 2); });
  check("embedding", int64, {{"rows", 5}, {"features", 3}, {"dtype", float64}},
        [](In x) { layers::embedding(x, "a", 5, 3, float64); });
  check("dropout", float32, {{"rate", 0.5}}, [](In x) { layers::dropout(x, 0.5); });
  check("lstm", float32, {{"units", 3}, {"batch_first", true}, {"cell_clip", 2}},
        [](In x) { layers::lstm(x, "a", 3, {.batch_first = true, .cell_clip = 2}); });
  check("gru", float32, {{"units", 3}, {"reverse", true}}, [](In x) { layers::gru(x, "a", 3, {.reverse = true}); });
  check("multi_head_attention", float32, {{"heads", 2}, {"causal", true}, {"scale", 0.5}},
        [](In x) { layers::multi_head_attention(x, x, "a", {.heads = 2, .causal = true, .scale = 0.5}); });
  CHECK(layer_kinds().size() == 10);
}

TEST_CASE("a wrong name or setting is explained") {
  const Variable x = Graph().placeholder("x", float32, {2, 4});
  CHECK_THROWS_WITH(optimizer_named("Adam"), says(R"(unknown optimiser "Adam"; the optimisers are adabelief, )"));
  CHECK_THROWS_WITH(optimizer_named("adam", {{"beta3", 0.5}}), says("did you mean"));
  CHECK_THROWS_WITH(optimizer_named("lbfgs", {{"lr", 0.5}}), says("it takes iterations, history, tolerance"));
  CHECK_THROWS_WITH(optimizer_named("sgd", {{"lr", "fast"}}), says(R"(sgd: attribute "lr" must be a real)"));
  CHECK_THROWS_WITH(add_layer("dense", "a", {x}), says(R"(dense "a": the setting "units" is required)"));
  CHECK_THROWS_WITH(add_layer("dense", "a", {x, x}, {{"units", 1}}), says("it takes 1 input, but is given 2"));
}

}  // namespace dodiff
