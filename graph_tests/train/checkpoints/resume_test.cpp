// A resume is right, or is refused with the difference named.
#include <filesystem>
#include <map>

#include "base/sizes.hpp"
#include "sample_runs.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"
#include "train/loop/fitting.hpp"

namespace dodiff::testing {
namespace {

struct Attempt {
  Model model;
  Dataset data = rows_of(10);
  FitOptions options{.epochs = 2,
                     .batch = 4,
                     .validation = rows_of(5, 2),
                     .checkpoints = {.resume = true, .description = {{"columns", "a, b, c"}}}};

  History run(const ScratchFolder& folder) {
    options.checkpoints.folder = folder.path();
    return fit(model.task, data, options);
  }
};

using Change = std::function<void(Attempt&)>;

Change regularised(double strength) {
  return [=](Attempt& run) { run.model.task.loss += strength * l2_loss(run.model.graph["output/weights"]); };
}

Dataset as_source(const Dataset& data) {
  return {data.row_count(), [data](std::span<const std::int64_t> rows) { return data.batch(rows); }};
}

// The validation loss is best after the first epoch, and then rises.
Attempt overfitting(std::int64_t patience, std::int64_t epochs) {
  Attempt run;
  const Tensors rows = rows_of(10).batch(iota(10));
  run.options.validation = {rows[0], run_op("negative", {rows[1]})[0]};
  run.options.optimizer = SGD{.lr = 0.01};
  run.options.epochs = epochs;
  run.options.early_stopping.patience = patience;
  run.model.graph["output/weights"].set_value(Tensor::zeros(float64, {8, 1}));
  return run;
}

SampleRun resuming(const std::string& name, const ScratchFolder& folder, const std::string& version = "1") {
  std::filesystem::copy_file(source_path("graph_tests/train/samples/" + name + "_v" + version + ".safetensors"),
                             folder.path("checkpoint.safetensors"), std::filesystem::copy_options::overwrite_existing);
  SampleRun run(name);
  run.options.checkpoints = {.folder = folder.path(), .resume = true};
  return run;
}

}  // namespace

TEST_CASE("a checkpoint of another run is refused, and nothing changes", "[resume]") {
  const Change same = [](Attempt&) {};
  const Change frozen = [](Attempt& run) { run.options.parameters = parameters_in(run.model.graph, "output"); };
  const auto huber = [](double delta) -> Change {
    return [=](Attempt& run) {
      run.model.task.loss = huber_loss(run.model.task.prediction, run.model.task.target, delta);
    };
  };
  const std::vector<std::tuple<Change, Change, std::string>> cases{
      {same, [](Attempt& run) { run.data = rows_of(10, 7); }, "other data: the rows have other values"},
      {same, [](Attempt& run) { run.data = rows_of(12); }, "10 rows, not 12"},
      {[](Attempt& run) { run.data = rows_of(20).split(0.5, 1).first; },
       [](Attempt& run) { run.data = rows_of(20).split(0.5, 2).first; }, "other data"},
      {[](Attempt& run) { run.data = as_source(run.data); },
       [](Attempt& run) { run.data = as_source({Tensor::zeros(float32, {10, 3}), Tensor::zeros(float64, {10, 1})}); },
       "10 rows of float64[3] and float64[1] from a source, not 10 rows of float32[3]"},
      {same, [](Attempt& run) { run.options.validation = rows_of(5, 3); }, "other validation data"},
      {same, [](Attempt& run) { run.options.validation = {}; }, "other validation data: 5 rows"},
      {same, [](Attempt& run) { run.options.seed = 4; }, "the seed 0, not 4"},
      {same, [](Attempt& run) { run.options.shuffle = false; }, "with shuffling"},
      {same, [](Attempt& run) { run.options.batch = 5; }, "a batch of 4, not 5"},
      {same, [](Attempt& run) { run.options.epochs = 1; }, "has reached epoch 2"},
      {same, [](Attempt& run) { run.options.optimizer = Nadam{}; }, "nadam/"},
      {same, [](Attempt& run) { run.options.optimizer = LBFGS{}; }, "L-BFGS"},
      {same, [](Attempt& run) { run.options.checkpoints.description["columns"] = "a, c, b"; },
       "other columns: a, b, c, not a, c, b"},
      {same, huber(1), "that had 1 of the op \"mean_squared_error\", and this has none"},
      {huber(1), huber(2), "other attributes"},
      {regularised(0.1), regularised(0.2), "a constant has another value"},
      {same, frozen, "only one of the two runs trains \"hidden/"},
      {frozen,
       [&](Attempt& run) {
         frozen(run);
         run.model.graph["hidden/bias"].set_value(Tensor::full(float64, {8}, 1));
       },
       "\"hidden/bias\", which is not trained, has other values"},
  };
  for (const auto& [first, second, complaint] : cases) {
    CAPTURE(complaint);
    const ScratchFolder folder;
    for (int round = 0; round < 2; ++round) {
      Attempt run;
      first(run);
      CHECK(run.run(folder).epochs.size() == 2);
    }
    const std::string saved = folder.read("checkpoint.safetensors");
    Attempt other;
    second(other);
    const Tensors before = other.model.values();
    CHECK_THROWS_WITH(other.run(folder), says(complaint));
    CHECK(same_bits(other.model.values(), before));
    CHECK(folder.read("checkpoint.safetensors") == saved);
  }
}

TEST_CASE("a resume takes more epochs, another rate, a loaded model, and values that a listener set", "[resume]") {
  const ScratchFolder folder;
  const ScratchFolder files;
  const auto annealed = [](Attempt& run, double rate) {
    const Variable scale = run.model.graph.state("scale", Tensor::scalar(1.0));
    run.model.task.loss *= scale;
    run.options.optimizer = SGD{.lr = run.model.graph.state("rate", Tensor::scalar(rate))};
    run.options.on_epoch = [scale](Progress&) { scale.set_value(Tensor::scalar(scale.value().item<double>() / 2)); };
  };
  Attempt first;
  annealed(first, 0.1);
  first.run(folder);
  Attempt second;
  annealed(second, 0);
  second.options.epochs = 3;
  CHECK(second.run(folder).epochs.size() == 3);
  CHECK(second.model.graph["scale"].value().item<double>() == 0.125);
  CHECK(same_bits(second.model.graph["hidden/weights"].value(), first.model.graph["hidden/weights"].value()));

  save(second.model.graph, files.path("model.json"));
  const Graph loaded = load(files.path("model.json"));
  const FitOptions options{.optimizer = SGD{.lr = loaded["rate"]},
                           .epochs = 4,
                           .batch = 4,
                           .validation = second.options.validation,
                           .checkpoints = second.options.checkpoints};
  CHECK(fit({{loaded["x"], loaded["y"]}, loaded[second.model.task.loss.name()]}, second.data, options).steps == 12);
}

TEST_CASE("a resume with other early stopping ends as an unbroken run with it would", "[resume]") {
  const auto unbroken = [](std::int64_t patience, std::int64_t epochs) {
    Attempt run = overfitting(patience, epochs);
    run.run(ScratchFolder());
    return run.model.values();
  };
  const ScratchFolder folder;
  CHECK(overfitting(2, 9).run(folder).ending == Ending::stopped_early);
  for (const auto& [patience, epochs] : {std::pair{0, 6}, {20, 8}, {0, 8}}) {
    Attempt run = overfitting(patience, epochs);
    run.run(folder);
    CHECK(same_bits(run.model.values(), unbroken(patience, epochs)));
  }
  CHECK(!same_bits(unbroken(0, 8), unbroken(20, 8)));

  const ScratchFolder unwatched;
  overfitting(0, 1).run(unwatched);
  Attempt watched = overfitting(2, 9);
  watched.run(unwatched);
  CHECK(same_bits(watched.model.values(), unbroken(2, 9)));
  const ScratchFolder late;
  overfitting(0, 3).run(late);
  CHECK_THROWS_WITH(overfitting(5, 9).run(late), says("has not kept the weights of its best epoch, 1"));
}

TEST_CASE("a resume within an epoch does not depend on the order in which the loss was built", "[resume]") {
  const auto with_two_terms = [](bool squares_first) {
    Attempt run;
    const Variable error = run.model.task.prediction - run.model.task.target;
    Variable squares;
    if (squares_first) squares = sum(square(error));
    const Variable distance = mean(abs(error));
    if (!squares_first) squares = sum(square(error));
    run.model.task.loss = squares + 0.1 * distance;
    return run;
  };
  const ScratchFolder folder;
  Attempt first = with_two_terms(true);
  first.options.on_step = stop_at_step(2);
  CHECK(first.run(folder).epochs.empty());
  const double resumed = with_two_terms(false).run(folder).epochs.at(0).loss;
  const double unbroken = with_two_terms(true).run(ScratchFolder()).epochs.at(0).loss;
  CHECK(resumed == Approx(unbroken).epsilon(1e-9));
}

TEST_CASE("no run destroys another's checkpoint", "[resume]") {
  const ScratchFolder folder;
  std::vector<std::string> saved;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    Attempt run;
    run.options.seed = seed;
    run.options.checkpoints.resume = false;
    run.options.on_step = [&](Progress&) { CHECK_THROWS_WITH(Attempt().run(folder), says("another run is saving")); };
    run.run(folder);
    saved.push_back(folder.read("checkpoint.safetensors"));
  }
  CHECK(folder.read("previous-1.safetensors") == saved[0]);
  CHECK(folder.read("previous-2.safetensors") == saved[1]);
  CHECK(folder.read("previous.safetensors") == saved[2]);
}

TEST_CASE("checkpoints of version 1 resume", "[resume]") {
  // The loss of the third epoch and of the final weights, in unbroken runs of the version that wrote the files. That
  // had no float32 copy of a bfloat16 parameter.
  const std::vector<std::tuple<std::string, double, double>> runs{
      {"sgd", 0.124424550689723, 0.101262649570205},     {"layers", 0.463884786525865, 0.142498135317308},
      {"unseeded", 0.123206439142386, 0.10806414739984}, {"accumulation", 0.167992158335088, 0.126845788712209},
      {"bfloat16", 0.106614772378569, 0.10361634943727}, {"stopping", 0.12426391211443, 0.104466619065638},
      {"lbfgs", 0.0997280728864355, 0.0909313897933385}};
  for (const auto& [name, third, last] : runs) {
    CAPTURE(name);
    const ScratchFolder folder;
    SampleRun run = resuming(name, folder);
    // Once more through a checkpoint of the present version.
    run.options.on_step = stop_at_step(SampleRun::last_step(name) + 2);
    fit(run.task, run.data, run.options);
    const SampleRun rest(name);
    const History history = fit(rest.task, rest.data, run.options);
    const double tolerance = name == "bfloat16" ? 5e-3 : 1e-9;
    CHECK(history.epochs.at(2).loss == Approx(third).epsilon(tolerance));
    CHECK(evaluate(rest.task, rest.data).loss == Approx(last).epsilon(tolerance));
  }
}

TEST_CASE("checkpoints of version 2 resume", "[resume]") {
  // The loss of the third epoch and of the final weights, in unbroken runs of the version that wrote the files.
  const std::vector<std::tuple<std::string, double, double>> runs{
      {"sgd", 0.124424550689723, 0.101262649570205},      {"layers", 0.335947512313935, 0.108893764508004},
      {"unseeded", 0.123206439142386, 0.10806414739984},  {"accumulation", 0.167992158335088, 0.126845788712209},
      {"bfloat16", 0.106487243973257, 0.103279382876098}, {"stopping", 0.12426391211443, 0.104466619065638},
      {"lbfgs", 0.0997280728864355, 0.0909313897933385},  {"frozen", 0.178616233944183, 0.108952015965358}};
  for (const auto& [name, third, last] : runs) {
    CAPTURE(name);
    const ScratchFolder folder;
    SampleRun run = resuming(name, folder, "2");
    // Once more through a checkpoint of the present version.
    run.options.on_step = [first = SampleRun::last_step(name)](Progress& progress) {
      CHECK(progress.history.steps > first);
      progress.stop = progress.history.steps == first + 2;
    };
    fit(run.task, run.data, run.options);
    SampleRun rest(name);
    rest.options.checkpoints = run.options.checkpoints;
    const History history = fit(rest.task, rest.data, rest.options);
    const double tolerance = name == "bfloat16" ? 1e-6 : 1e-9;
    CHECK(history.epochs.at(2).loss == Approx(third).epsilon(tolerance));
    CHECK(evaluate(rest.task, rest.data).loss == Approx(last).epsilon(tolerance));
  }

  const ScratchFolder folder;
  const SampleRun other = resuming("frozen", folder, "2");
  other.graph["hidden/bias"].set_value(Tensor::full(float64, {4}, 1));
  CHECK_THROWS_WITH(fit(other.task, other.data, other.options), says("\"hidden/bias\", which is not trained"));
}

TEST_CASE("checkpoints of version 1 are checked as far as they allow", "[resume]") {
  const ScratchFolder folder;
  const auto resume = [&](const std::string& name, const std::function<void(SampleRun&)>& change) {
    SampleRun run = resuming(name, folder);
    change(run);
    fit(run.task, run.data, run.options);
    return run.graph["hidden/weights"].value();
  };
  const auto scaled = [](SampleRun& run) { run.task.loss *= 100; };
  CHECK_THROWS_WITH(resume("sgd", [](SampleRun& run) { run.options.seed = 1; }), says("the seed 3, not 1"));
  CHECK_THROWS_WITH(resume("sgd", [](SampleRun& run) { run.options.optimizer = Adam{}; }), says("adam/"));
  CHECK_THROWS_WITH(resume("layers", [](SampleRun& run) { run.options.optimizer = SGD{}; }), says("adam/"));
  CHECK_THROWS_WITH(resume("stopping", [](SampleRun& run) { run.options.validation = {}; }), says("with validation"));
  CHECK_THROWS_WITH(resume("stopping", scaled), says("another model, loss or validation data"));
  CHECK_THROWS_WITH(resume("lbfgs", scaled), says("another model, loss or data"));

  const auto old_best = [](const std::string& name) {
    return load_safetensors(source_path("graph_tests/train/samples/" + name + "_v1.safetensors"))
        .at("best/hidden/weights");
  };
  CHECK(!same_bits(resume("unseeded", scaled), old_best("unseeded")));
  CHECK(!same_bits(resume("stopping", [](SampleRun& run) { run.options.early_stopping = {}; }), old_best("stopping")));
}

}  // namespace dodiff::testing
