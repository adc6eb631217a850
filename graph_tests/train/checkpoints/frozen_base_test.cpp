// A checkpoint leaves out the frozen weights that the user has, and keeps those that nobody else has.
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"
#include "train/loop/fitting.hpp"

namespace dodiff::testing {
namespace {

// Trains only the output layer.
struct HeadRun {
  History run(const ScratchFolder& folder, std::int64_t epochs) {
    options.epochs = epochs;
    options.parameters = parameters_in(model.graph, "output");
    options.checkpoints = {.folder = folder.path(), .resume = true};
    return fit(model.task, rows_of(10), options);
  }

  Model model;
  FitOptions options{.batch = 4, .early_stopping = {.patience = 9}};
};

bool holds(const ScratchFolder& folder, const std::string& name) {
  const NamedTensors saved = load_safetensors(folder.path("checkpoint.safetensors"));
  return saved.contains("values/" + name) || saved.contains("best/" + name);
}

TEST_CASE("a checkpoint holds only what changes, and refuses another base", "[resume]") {
  const ScratchFolder folder;
  HeadRun().run(folder, 2);
  CHECK(holds(folder, "output/weights"));
  CHECK(!holds(folder, "hidden/weights"));

  HeadRun resumed;
  resumed.run(folder, 4);
  HeadRun unbroken;
  unbroken.run(ScratchFolder(), 4);
  CHECK(same_bits(resumed.model.values(), unbroken.model.values()));
  CHECK(!holds(folder, "hidden/weights"));

  HeadRun other{.model = Model(false, 5)};
  CHECK_THROWS_WITH(other.run(folder, 5), says("\"hidden/weights\", which is not trained, has other values"));
}

TEST_CASE("a checkpoint keeps a frozen weight that a listener changes", "[resume]") {
  const ScratchFolder folder;
  HeadRun first;
  first.options.on_epoch = [&](Progress&) {
    first.model.graph["hidden/bias"].set_value(Tensor::full(float64, {8}, 0.01));
  };
  first.run(folder, 2);
  CHECK(!holds(folder, "hidden/weights"));
  for (int round = 0; round < 2; ++round) {
    HeadRun resumed;
    resumed.run(folder, 2);
    CHECK(same_bits(resumed.model.values(), first.model.values()));
  }
}

TEST_CASE("a checkpoint keeps the weights that were trained earlier and are frozen now", "[resume]") {
  const std::vector<std::function<void(const Model&)>> trainers{
      [](const Model& model) { fit(model.task, rows_of(10), {.epochs = 2}); },
      [](const Model& model) { fit(model.task, rows_of(10), {.optimizer = LBFGS{}, .epochs = 2}); },
      [](const Model& model) {
        compile(model.task.inputs, {}, SGD{}.minimize(model.task.loss))(rows_of(2).batch(Sizes{0, 1}));
        prune(model.graph, {model.task.loss});
      },
  };
  for (const auto& train_all : trainers) {
    const ScratchFolder folder;
    HeadRun first;
    train_all(first.model);
    first.run(folder, 2);

    // Each resumed run saves again, with or without the earlier training.
    for (const bool trains_again : {false, true, false}) {
      HeadRun resumed;
      if (trains_again) train_all(resumed.model);
      resumed.run(folder, 2);
      CHECK(same_bits(resumed.model.values(), first.model.values()));
    }
    HeadRun other;
    fit(other.model.task, rows_of(10, 3));
    CHECK_THROWS_WITH(other.run(folder, 2), says("which is not trained, has other values"));
  }
}

TEST_CASE("a batch source gets the epoch and its seed, also in a resumed run", "[resume]") {
  using Calls = std::vector<std::pair<std::int64_t, std::uint64_t>>;
  const auto calls_of = [](const ScratchFolder& folder, std::int64_t epochs, std::uint64_t seed) {
    Calls calls;
    Calls steps;
    const Dataset source(12, [&](std::span<const std::int64_t> rows, std::int64_t epoch, std::uint64_t epoch_seed) {
      calls.emplace_back(epoch, epoch_seed);
      return rows_of(12, epoch_seed % 100).batch(rows);
    });
    fit(Model().task, source.split(0.25).first,
        {.epochs = epochs,
         .seed = seed,
         .checkpoints = {.folder = folder.path(), .resume = true},
         .on_step = [&](Progress&) { steps.push_back(calls.back()); }});
    evaluate(Model().task, source);
    CHECK(calls.back() == Calls::value_type(0, 0));
    return steps;
  };
  const Calls unbroken = calls_of(ScratchFolder(), 3, 1);
  REQUIRE(unbroken.size() == 3);
  CHECK(unbroken[2].first == 2);
  CHECK(unbroken[2].second != unbroken[1].second);
  CHECK(calls_of(ScratchFolder(), 1, 2)[0].second != unbroken[0].second);
  const ScratchFolder folder;
  calls_of(folder, 2, 1);
  CHECK(calls_of(folder, 3, 1) == Calls{unbroken[2]});
}

}  // namespace
}  // namespace dodiff::testing
