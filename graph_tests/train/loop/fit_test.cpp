#include <algorithm>
#include <cmath>
#include <csignal>

#include "base/sizes.hpp"
#include "fitting.hpp"
#include "graph/graph_data.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {

TEST_CASE("metrics agree with counts", "[metrics]") {
  const ClassificationMetrics two =
      classification_metrics(Tensor({6}, Reals{0.1, 0.4, 0.4, 0.8, 0.7, 0.9}), Tensor({6}, Sizes{0, 0, 1, 1, 0, 1}));
  CHECK(two.confusion == std::vector<Sizes>{{2, 1}, {1, 2}});
  CHECK(two.classes[1].roc_auc == Approx(7.5 / 9));

  // Class 2 is never predicted, and class 3 is neither there nor predicted.
  const Tensor scores({4, 4}, Reals{.7, .1, .2, 0, .2, .5, .3, 0, .1, .9, 0, 0, .4, .35, .25, 0});
  const ClassificationMetrics four = classification_metrics(scores, Tensor({4}, Sizes{0, 0, 1, 2}));
  CHECK(four.accuracy == 0.5);
  CHECK(four.mean.precision == Approx((0.5 + 0.5 + 0) / 3));
  CHECK(four.mean.recall == Approx((0.5 + 1 + 0) / 3));
  CHECK(four.mean.f1 == Approx((0.5 + 2.0 / 3 + 0) / 3));
  CHECK(four.mean.roc_auc == Approx((0.75 + 1 + 2.0 / 3) / 3));
  CHECK(std::isnan(four.classes[3].roc_auc));
  CHECK_THROWS_WITH(classification_metrics(scores, Tensor({4}, Sizes{0, 0, 1, 4})), says("label 4"));

  const RegressionMetrics fitted =
      regression_metrics(Tensor({3, 2}, Reals{1, 7, 2, 7, 5, 7}), Tensor({3, 2}, Reals{1, 7, 3, 7, 5, 7}));
  CHECK(fitted.mse == Approx(1.0 / 6));
  CHECK(fitted.mae == Approx(1.0 / 6));
  CHECK(fitted.r2 == Approx((1 - 1.0 / 8 + 1) / 2));
  CHECK_THROWS_WITH(regression_metrics(scores, Tensor({4}, Reals(4))), says("do not fit"));
}

TEST_CASE("fit is a hand-written loop, and leaves nothing in the graph", "[fit]") {
  const Dataset data = rows_of(10);
  const Model fitted(true);
  const std::size_t size = fitted.graph.variables().size();
  const History history =
      fit(fitted.task, data, {.optimizer = Adam{.lr = 0.1}, .epochs = 2, .batch = 4, .shuffle = false});
  CHECK(fitted.graph.variables().size() == size);

  const Model looped(true);
  const Variable loss = training_mode(looped.task.loss);
  const Function step = compile(looped.task.inputs, {loss}, Adam{.lr = 0.1}.minimize(loss));
  for (const Epoch& epoch : history.epochs) {
    double total = 0;
    for (const Sizes& rows : {Sizes{0, 1, 2, 3}, Sizes{4, 5, 6, 7}, Sizes{8, 9}}) {
      total += step(data.batch(rows))[0].item<double>() * static_cast<double>(rows.size());
    }
    CHECK(epoch.loss == total / 10);
  }
  CHECK(history.steps == 6);
  CHECK(identical(fitted.graph["hidden/weights"].value(), looped.graph["hidden/weights"].value()));
  CHECK(evaluate(fitted.task, data, {.batch = 3}).loss == Approx(evaluate(fitted.task, data).regression->mse));
}

TEST_CASE("each epoch asks a batch source for every row once, in a new order", "[fit]") {
  const Dataset data = rows_of(25);
  Sizes asked;
  const Dataset source(25, [&](std::span<const std::int64_t> rows) {
    asked.insert(asked.end(), rows.begin(), rows.end());
    return data.batch(rows);
  });
  CHECK(fit(Model().task, source, {.epochs = 2, .batch = 8}).steps == 8);
  REQUIRE(asked.size() == 50);
  CHECK(std::ranges::is_permutation(std::span(asked).first(25), iota(25)));
  CHECK(std::ranges::is_permutation(std::span(asked).last(25), iota(25)));
  CHECK(!std::ranges::equal(std::span(asked).first(25), std::span(asked).last(25)));
  CHECK(fit(Model(true).task, source, {.batch = 8}).steps == 3);

  asked.clear();
  const auto [rest, held] = source.split(0.2);
  rest.batch(iota(20));
  held.batch(iota(5));
  CHECK(std::ranges::is_permutation(asked, iota(25)));
  CHECK_THROWS_WITH(source.split(0.001), says("both sides"));
  CHECK_THROWS_WITH(fit(Model().task, Dataset(25, [&](auto) { return data.batch(iota(2)); })),
                    says("asked for 25 rows"));
  CHECK_THROWS_WITH(fit(Model().task, data, {.batch = 0}), says("batch must be at least 1"));
  CHECK_THROWS_WITH(Dataset({Tensor::zeros(float32, {2}), Tensor::zeros(float32, {3})}), says("same number of rows"));
}

TEST_CASE("a second fit goes on to a new order and new masks, also in a loaded graph", "[fit]") {
  const FitOptions options{.optimizer = SGD{.lr = 0.1}, .batch = 4, .seed = 2};
  FitOptions three_epochs = options;
  three_epochs.epochs = 3;
  const Model unbroken(true);
  fit(unbroken.task, rows_of(12), three_epochs);

  const Model model(true);
  fit(model.task, rows_of(12), options);
  fit(model.task, rows_of(12), options);
  const Graph loaded = from_json(to_json(model.graph));
  fit({{loaded["x"], loaded["y"]}, loaded[model.task.loss.name()]}, rows_of(12), options);
  CHECK(same_bits(loaded["hidden/weights"].value(), unbroken.graph["hidden/weights"].value()));

  const auto first_loss = [&](std::uint64_t seed) {
    return fit(model.task, rows_of(12), {.optimizer = SGD{.lr = 0}, .batch = 4, .seed = seed}).epochs[0].loss;
  };
  model.graph.set_seed(0);
  const double loss = first_loss(0);
  CHECK(first_loss(0) != loss);
  model.graph.set_seed(0);
  CHECK(first_loss(0) == loss);
}

TEST_CASE("repeated calls of fit do not grow the graph", "[fit]") {
  const Model model(true);
  const GraphData& data = Access::data(model.graph);
  const auto sizes = [&] { return std::tuple(data.variables.size(), data.nodes.size(), data.optimizer_calls.size()); };
  const FitOptions options{.optimizer = Recipe{.accumulate = 2}, .batch = 4, .validation = rows_of(3)};
  fit(model.task, rows_of(8), options);
  const auto before = sizes();
  for (int call = 0; call < 5; ++call) fit(model.task, rows_of(8), options);
  CHECK(sizes() == before);
}

TEST_CASE("early stopping ends with the best epoch's weights", "[fit]") {
  const Model model;
  const Dataset unrelated{Tensor::normal(float64, {20, 3}, 5), Tensor::zeros(float64, {20, 1})};
  const History history = fit(model.task, rows_of(40),
                              {.optimizer = Adam{.lr = 0.01},
                               .epochs = 500,
                               .validation = unrelated,
                               .early_stopping = {.patience = 3},
                               .profile = true});
  REQUIRE(history.ending == Ending::stopped_early);
  const auto best = std::ranges::min_element(history.epochs, {}, &Epoch::validation_loss);
  CHECK(history.epochs.end() - best == 4);
  CHECK(evaluate(model.task, unrelated, {.batch = 32}).loss == best->validation_loss);
  CHECK(!history.profile.events.empty());
}

TEST_CASE("a run that is resumed after any step ends with the same bits", "[checkpoints]") {
  const Recipe recipe{.optimizer = Nadam{.lr = Warmup{.steps = 2, .then = 0.05}}, .accumulate = 2};
  for (const bool is_lbfgs : {false, true}) {
    FitOptions options{.optimizer = recipe,
                       .epochs = 4,
                       .batch = 4,
                       .seed = 3,
                       .validation = rows_of(5, 2),
                       .early_stopping = {.patience = 9}};
    if (is_lbfgs) options.optimizer = LBFGS{.history = 2};
    const Model unbroken(true);
    const History whole = fit(unbroken.task, rows_of(10), options);
    for (std::int64_t step = 1; step <= whole.steps; step += is_lbfgs ? 1 : 2) {
      CAPTURE(is_lbfgs, step);
      const ScratchFolder folder;
      options.checkpoints = {.folder = folder.path("new"), .resume = true};
      options.on_step = stop_at_step(step);
      CHECK(fit(Model(true).task, rows_of(10), options).ending == Ending::stopped_by_listener);
      const Model resumed(true, 99);
      const History history = fit(resumed.task, rows_of(10), options);
      CHECK(same_bits(resumed.values(), unbroken.values()));
      CHECK(std::ranges::equal(history.epochs, whole.epochs, {}, &Epoch::loss, &Epoch::loss));
    }
  }
}

TEST_CASE("a checkpoint of something else is refused, and none is overwritten", "[checkpoints]") {
  const ScratchFolder folder;
  FitOptions options{.batch = 4, .checkpoints = {.folder = folder.path(), .resume = true}, .on_step = stop_at_step(1)};
  fit(Model().task, rows_of(10), options);
  const std::string saved = folder.read("checkpoint.safetensors");
  CHECK_THROWS_WITH(fit(Model(true).task, rows_of(10), options), says("another model"));
  CHECK_THROWS_WITH(fit(Model().task, rows_of(11), options), says("10 rows"));
  options.optimizer = SGD{};
  CHECK_THROWS_WITH(fit(Model().task, rows_of(10), options), says("adam/"));
  options.checkpoints.resume = false;
  fit(Model().task, rows_of(10), options);
  CHECK(folder.read("previous.safetensors") == saved);
  options.checkpoints.resume = true;
  folder.write("checkpoint.safetensors", saved.substr(0, saved.size() - 5));
  CHECK_THROWS_WITH(fit(Model().task, rows_of(10), options), says("truncated"));
}

TEST_CASE("a run that diverges keeps a checkpoint whose loss is finite", "[checkpoints]") {
  const ScratchFolder folder;
  FitOptions options{.optimizer = SGD{.lr = 1e6},
                     .epochs = 1000,
                     .checkpoints = {.folder = folder.path(), .resume = true, .every_steps = 1}};
  CHECK_THROWS_WITH(fit(Model().task, rows_of(10), options), says("the loss is not finite"));
  const Model restored;
  options.epochs = 0;
  CHECK(fit(restored.task, rows_of(10), options).steps > 5);
  CHECK(std::isfinite(evaluate(restored.task, rows_of(10)).loss));

  // The very last step gives weights that are finite, but a loss that is not.
  options.optimizer = SGD{.lr = 0.01};
  options.checkpoints.folder = folder.path("short");
  options.epochs = 1;
  fit(Model().task, rows_of(10), options);
  const std::string saved = folder.read("short/checkpoint.safetensors");
  options.optimizer = SGD{.lr = 1e200};
  options.epochs = 2;
  CHECK_THROWS_WITH(fit(Model().task, rows_of(10), options), says("the loss is not finite after step 2"));
  CHECK(folder.read("short/checkpoint.safetensors") == saved);

  // The loss is finite, but the gradient is not.
  const Model model;
  const Task steep{.inputs = model.task.inputs, .loss = model.task.loss + sum(sqrt(model.graph["output/bias"]))};
  CHECK_THROWS_WITH(fit(steep, rows_of(10)), says("\"output/bias\" is not finite after step 1"));
}

TEST_CASE("an interrupt saves, and the earlier handler comes back", "[checkpoints]") {
  const ScratchFolder folder;
  const auto earlier = std::signal(SIGINT, SIG_IGN);
  const History history =
      fit(Model().task, rows_of(10),
          {.batch = 2, .checkpoints = {.folder = folder.path()}, .on_step = [](Progress&) { std::raise(SIGINT); }});
  CHECK(std::signal(SIGINT, earlier) == SIG_IGN);
  CHECK(history.ending == Ending::interrupted);
  CHECK(load_safetensors(folder.path("checkpoint.safetensors")).at("fit/rows_done").item<int>() == 2);
}

TEST_CASE("ranks end with the weights of one process, even if some get no rows", "[ranks]") {
  for (const bool is_lbfgs : {false, true}) {
    FitOptions options{.optimizer = Recipe{.optimizer = Adam{.lr = 0.05}, .clip_norm = 0.5},
                       .epochs = 4,
                       .batch = 7,
                       .validation = rows_of(2, 2)};
    if (is_lbfgs) options.optimizer = LBFGS{};
    const Model alone;
    const double validation_loss = fit(alone.task, rows_of(15), options).epochs.back().validation_loss;
    for (const int count : {2, 3}) {
      std::vector<Tensors> values(count);
      Reals losses(count);
      CHECK(on_ranks(count, options, [&](int rank, const FitOptions& own) {
              const Model model(false, rank);
              losses[rank] = fit(model.task, rows_of(15), own).epochs.back().validation_loss;
              values[rank] = model.values();
            }) == std::vector<std::string>(count));
      CHECK(close(values[0], alone.values(), 1e-12));
      CHECK(same_bits(values[count - 1], values[0]));
      CHECK(losses[count - 1] == Approx(validation_loss).epsilon(1e-12));
    }
  }
}

TEST_CASE("ranks with dropout and batch norm agree, and resume to the same bits", "[ranks]") {
  const ScratchFolder folder;
  const auto train = [](const FitOptions& options) {
    std::vector<Tensors> values(3);
    CHECK(on_ranks(3, options, [&](int rank, const FitOptions& own) {
            const Model model(true);
            fit(model.task, rows_of(17), own);
            values[rank] = model.values();
          }) == std::vector<std::string>(3));
    CHECK(same_bits(values[2], values[0]));
    return values[0];
  };
  FitOptions options{.epochs = 3, .batch = 7};
  const Tensors unbroken = train(options);
  options.checkpoints = {.folder = folder.path(), .resume = true};
  options.on_step = stop_at_step(4);
  CHECK(!same_bits(train(options), unbroken));
  CHECK(same_bits(train(options), unbroken));
}

TEST_CASE("ranks leave alone what is frozen or has no gradient", "[ranks]") {
  CHECK(on_ranks(2, {.batch = 4}, [](int, FitOptions own) {
          Model model(true);
          const Variable frozen = model.graph.parameter("frozen", Tensor::scalar(2.0F));
          const Variable stopped = model.graph.parameter("stopped", Tensor::scalar(3.0));
          model.task.loss *= cast(frozen, float64) * stop_gradient(stopped);
          Recipe recipe{.optimizer = AdamW{.weight_decay = 1}, .frozen = parameters_in(model.graph, "norm")};
          recipe.frozen.push_back(frozen);
          own.optimizer = recipe;
          fit(model.task, rows_of(8), own);
          if (stopped.value().item<double>() != 3) throw Error("it has decayed");
          if (model.graph["norm/mean"].value().to_vector<double>() != Reals(8)) throw Error("the mean has moved");
        }) == std::vector<std::string>(2));
}

TEST_CASE("an error on one rank is thrown on all", "[ranks]") {
  CHECK(on_ranks(3, {.epochs = 5}, [](int rank, FitOptions own) {
          own.on_epoch = [rank](Progress& progress) {
            if (rank == 1 && progress.history.steps == 2) throw std::runtime_error("the disk is gone");
          };
          fit(Model().task, rows_of(15), own);
        }) == std::vector<std::string>(3, "rank 1: the disk is gone"));
  CHECK_THAT(on_ranks(2, {}, [](int rank, const FitOptions& own) { fit(Model().task, rows_of(15 + rank), own); })[0],
             says("rank 1: its data, of 16 rows"));
  CHECK_THAT(on_ranks(2, {}, [](int rank, const FitOptions& own) { fit(Model().task, rows_of(15, rank), own); })[0],
             says("rank 1: its data has other values"));
}

}  // namespace dodiff::testing
