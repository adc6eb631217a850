#pragma once

#include <string>
#include <vector>

#include "dodiff/dodiff.hpp"

// The runs whose checkpoints, of versions 1 and 2, are in the folder samples. A change here makes those files useless.
namespace dodiff::testing {

struct SampleRun {
  explicit SampleRun(const std::string& name) {
    if (name == "layers") graph.set_seed(7);
    const Variable x = graph.placeholder("x", float64, {"batch", 3});
    const Variable y = graph.placeholder("y", float64, {"batch", 1});
    Variable h = tanh(layers::dense(x, "hidden", 4));
    if (name == "layers") h = layers::batch_norm(h, "norm");
    if (name == "layers" || name == "unseeded" || name == "lbfgs") h = layers::dropout(h, 0.25);
    if (name == "bfloat16") h = h * cast(graph.parameter("gain", Tensor::full(bfloat16, {4}, 1)), float64);
    const Variable prediction = layers::dense(h, "output", 1);
    task = {.inputs = {x, y}, .loss = mean_squared_error(prediction, y), .prediction = prediction, .target = y};

    if (name == "sgd") options.optimizer = SGD{.lr = 0.1};
    if (name == "lbfgs") options.optimizer = LBFGS{};
    if (name == "accumulation") options.optimizer = Recipe{.optimizer = Adam{.lr = 0.05}, .accumulate = 2};
    if (name == "stopping" || name == "unseeded") options.early_stopping = {.patience = 9};
    if (name == "frozen") {
      options.parameters = parameters_in(graph, "output");
      options.early_stopping = {.patience = 9};
    }
    if (name == "stopping") options.validation = rows(6, 20);
  }

  static Dataset rows(std::int64_t count, std::uint64_t seed) {
    return {Tensor::uniform(float64, {count, 3}, seed, -1, 1), Tensor::uniform(float64, {count, 1}, seed + 1)};
  }

  // The step after which the checkpoint was saved. Except with L-BFGS, it is in the middle of the third epoch.
  static std::int64_t last_step(const std::string& name) { return name == "lbfgs" ? 2 : 9; }

  Graph graph;
  Task task;
  Dataset data = rows(16, 1);
  FitOptions options{.optimizer = Adam{.lr = 0.05}, .epochs = 5, .batch = 4, .seed = 3};
};

}  // namespace dodiff::testing
