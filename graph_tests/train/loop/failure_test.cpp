// A `fit` that fails leaves the model as its last good step left it, and names the row that is to blame.
#include <cmath>

#include "base/sizes.hpp"
#include "fitting.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

Dataset with_value(double value, const Sizes& rows) {
  const Tensors tensors = rows_of(20).batch(iota(20));
  for (const std::int64_t row : rows) tensors[0].data<double>()[(3 * row) + 1] = value;
  return tensors;
}

// The error of a run that must fail, and must leave the values that its last step's listener saw.
std::string failure_of(const Model& model, const Dataset& data, FitOptions options) {
  Tensors last = model.values();
  options.on_step = [&, listener = options.on_step](Progress& progress) {
    last = model.values();
    if (listener) listener(progress);
  };
  try {
    fit(model.task, data, options);
  } catch (const std::exception& error) {
    CHECK(same_bits(model.values(), last));
    return error.what();
  }
  return "it did not fail";
}

}  // namespace

TEST_CASE("bad data fails a step before it changes the model", "[failure]") {
  for (const bool noisy : {false, true}) {
    CAPTURE(noisy);
    CHECK_THAT(failure_of(Model(noisy), with_value(NAN, {13}), {.batch = 4, .shuffle = false}),
               says("at step 4, in epoch 1; row 13 of the data (counted from 0) has NaN in \"x\""));
    CHECK_THAT(failure_of(Model(noisy), with_value(NAN, {6, 9, 12, 15, 18}), {.batch = 2}), says("row 6 of the data"));
    // tanh makes the loss finite, but the gradient is not.
    for (const std::int64_t accumulate : {1, 4}) {
      CHECK_THAT(failure_of(Model(noisy), with_value(INFINITY, {5}),
                            {.optimizer = Recipe{.accumulate = accumulate}, .batch = 4, .shuffle = false}),
                 says("after step 2, which is undone; row 5 of the data (counted from 0) has an infinity"));
    }
  }
  CHECK_THAT(failure_of(Model(), with_value(NAN, {13}), {.optimizer = LBFGS{}}), says("row 13 of the data"));
  CHECK_THAT(failure_of(Model(), rows_of(20), {.batch = 4, .validation = with_value(NAN, {17})}),
             says("row 17 of the validation data"));
  const Dataset bad = with_value(NAN, {13});
  CHECK_THAT(failure_of(Model(), Dataset(20, [&](auto rows) { return bad.batch(rows); }), {.batch = 4}),
             says("row 13"));
}

TEST_CASE("evaluate names the row that fails it", "[failure]") {
  const Graph graph;
  const Variable scores = graph.placeholder("scores", float32, {"batch", 2});
  const Variable y = graph.placeholder("y", int64, {"batch"});
  const Dataset data{Tensor::zeros(float32, {6, 2}), Tensor({6}, Sizes{0, 1, 0, 1, 0, 7})};
  CHECK_THROWS_WITH(evaluate({{scores, y}, cross_entropy(scores, y)}, data, {.batch = 4}), says("row 5 of the data"));
}

TEST_CASE("a finite value that fails a step is named too", "[failure]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 1});
  const Variable y = graph.placeholder("y", int64, {"batch"});
  const Variable logits = layers::dense(log(x), "line", 2);
  const Task task{{x, y}, cross_entropy(logits, y)};
  const Tensor xs({4, 1}, std::vector<float>{1, 2, -3, 4});
  CHECK_THROWS_WITH(fit(task, {xs, Tensor({4}, Sizes{0, 1, 0, 1})}),
                    says("row 2 of the data (counted from 0) is the first"));
  CHECK_THROWS_WITH(fit(task, {Tensor::full(float32, {4, 1}, 2), Tensor({4}, Sizes{0, 5, 0, 7})}),
                    says("row 1 of the data"));
}

TEST_CASE("a run that diverges keeps finite weights, and blames no row", "[failure]") {
  CHECK_THAT(failure_of(Model(), rows_of(20), {.optimizer = SGD{.lr = 1e6}, .epochs = 100, .batch = 4}),
             says("; lower the learning rate"));

  // The loss and the gradient are finite, but the update overflows.
  const Graph graph;
  const Variable x = graph.placeholder("x", float16, {"batch"});
  const Variable w = graph.parameter("w", Tensor::full(float16, {}, 1));
  try {
    fit({{x}, mean(w * x)}, {Tensor::full(float16, {2}, 100)}, {.optimizer = SGD{.lr = 1000}});
    FAIL("it did not fail");
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::numerical);
    CHECK_THAT(error.what(), says("\"w\" is not finite after step 1, which is undone; lower"));
  }
  CHECK(w.value().item<double>() == 1);
}

TEST_CASE("a running statistic that overflows fails its step", "[failure]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 1});
  const Task task{{x}, mean(square(layers::batch_norm(x, "norm") - 1))};
  CHECK_THROWS_WITH(fit(task, {Tensor({2, 1}, std::vector<float>{-1e30F, 1e30F})}), says("not finite"));
  CHECK(graph["norm/variance"].value().item<double>() == 1);
}

TEST_CASE("an exception from a listener or a batch source passes through", "[failure]") {
  const Dataset data = rows_of(20);
  int calls = 0;
  const Dataset source(20, [&](std::span<const std::int64_t> rows) {
    if (++calls == 3) throw Error("the disk is gone");
    return data.batch(rows);
  });
  CHECK(failure_of(Model(true), source, {.batch = 4}) == "the disk is gone");
  const FitListener throws = [](Progress&) { throw std::runtime_error("enough"); };
  CHECK(failure_of(Model(true), data, {.batch = 4, .on_step = throws}) == "enough");

  const Model model(true, 5);
  CHECK_THROWS_WITH(fit(model.task, data, {.batch = 4, .seed = 3, .on_epoch = throws}), "enough");
  CHECK(model.graph["random_state"].value().to_vector<std::int64_t>() == Sizes{5, 5});
}

TEST_CASE("all ranks keep the last good step", "[failure][ranks]") {
  const Model alone;
  fit(alone.task, rows_of(20), {.batch = 4, .shuffle = false, .on_step = stop_at_step(3)});
  const Model first;
  const Model second;
  for (const std::string& error : on_ranks(2, {.batch = 4, .shuffle = false}, [&](int rank, const FitOptions& own) {
         fit(rank == 0 ? first.task : second.task, with_value(NAN, {13}), own);
       })) {
    CHECK_THAT(error, says("row 13 of the data"));
  }
  CHECK(close(first.values(), alone.values(), 1e-12));
  CHECK(same_bits(second.values(), first.values()));
}

}  // namespace dodiff::testing
