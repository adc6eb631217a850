// The code of docs/guides/training.md.
#include <dodiff/dodiff.hpp>
#include <filesystem>
#include <iostream>

namespace dd = dodiff;

int main() {
  // The class is the larger of a row's first two numbers.
  const dd::Tensor xs = dd::Tensor::normal(dd::float32, {600, 4}, 1);
  const dd::Tensor ys = dd::eval(argmax(slice(dd::Graph().constant(xs), 0, 2, 1)));
  std::filesystem::remove_all("checkpoints");

  const dd::Graph g;
  g.set_seed(1);
  const auto x = g.placeholder("x", dd::float32, {"batch", 4});
  const auto y = g.placeholder("y", dd::int64, {"batch"});
  auto h = relu(dd::layers::dense(x, "hidden", 32, {.init = dd::init::he_normal()}));
  h = dd::layers::dropout(dd::layers::batch_norm(h, "norm"), 0.1);
  const auto logits = dd::layers::dense(h, "head", 2);

  const dd::Task task{.inputs = {x, y}, .loss = cross_entropy(logits, y), .prediction = softmax(logits), .target = y};
  const auto [training, validation] = dd::Dataset{xs, ys}.split(0.2);
  const dd::History history = dd::fit(task, training,
                                      {.optimizer = dd::AdamW{.lr = 0.01},
                                       .epochs = 20,
                                       .validation = validation,
                                       .early_stopping = {.patience = 5},
                                       .checkpoints = {.folder = "checkpoints", .resume = true},
                                       .progress = true});
  const dd::Evaluation result = dd::evaluate(task, validation);
  std::cout << "accuracy " << result.classification->accuracy << '\n';

  const dd::Function step = dd::compile({x, y}, {task.loss}, dd::Adam{}.minimize(task.loss));
  step(xs, ys);

  const dd::Recipe recipe{
      .optimizer = dd::Adam{.lr = dd::Warmup{.steps = 100, .then = dd::CosineDecay{.start = 0.01, .steps = 900}}},
      .accumulate = 4,
      .clip_norm = 1,
      .groups = {{.parameters = dd::parameters_in(g, "head"), .optimizer = dd::SGD{.lr = 0.1}, .l2 = 1e-4}},
      .frozen = dd::parameters_in(g, "norm")};
  dd::fit(task, training, {.optimizer = recipe});

  dd::LBFGS{.iterations = 50}.minimize(task.loss, {{x, xs}, {y, ys}});

  const dd::Objective objective(task.loss, {{x, xs}, {y, ys}});
  std::vector<double> point = objective.point();
  std::vector<double> gradient(objective.element_count());
  const double value = objective(point, gradient);  // as often as your solver likes
  objective.set_point(point);

  dd::save_html({.history = history, .evaluation = result, .graph = g}, "run.html");
  return result.classification->accuracy > 0.9 && value < 0.05 ? 0 : 1;
}
