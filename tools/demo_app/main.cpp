// Trains a convolutional network, saves it, and tests the copy that it loads again.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <numeric>
#include <random>

#include "data.hpp"
#include "progress_bar.hpp"

namespace demo {
namespace {

namespace dd = dodiff;

constexpr std::int64_t kBatch = 64;

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string model = "demo.json";
  int epochs = 3;
  dd::CompileOptions compile;
};

dd::Variable weights(const dd::Graph& g, const dd::Sizes& shape, std::int64_t fan_in) {
  const std::uint64_t seed = g.parameters().size();
  return g.parameter("w", dd::Tensor::normal(dd::float32, shape, seed, 0, 1 / std::sqrt(fan_in)));
}

dd::Variable bias(const dd::Graph& g, std::int64_t size) {
  return g.parameter("b", dd::Tensor::zeros(dd::float32, {size}));
}

dd::Variable conv_block(const std::string& name, const dd::Variable& x, std::int64_t channels) {
  const dd::Graph g = x.graph();
  const dd::NameScope scope = g.scope(name);
  const std::int64_t inputs = x.shape()[1].size();
  const auto w = weights(g, {channels, inputs, 3, 3}, inputs * 9);
  const auto features = max_pool(relu6(conv(x, w, bias(g, channels), {.pads = 1})), {2, 2}, {.strides = 2});
  return lrn(features, {.radius = 2, .alpha = 0.02, .beta = 0.75, .axis = 1});
}

dd::Variable dense(const std::string& name, const dd::Variable& x, std::int64_t outputs) {
  const dd::Graph g = x.graph();
  const dd::NameScope scope = g.scope(name);
  const std::int64_t inputs = x.shape()[1].size();
  const auto product = matmul(x, weights(g, {inputs, outputs}, inputs));
  return product + bias(g, outputs);
}

// The graph scales the pixels itself, so the saved model takes images as they are.
dd::Graph network() {
  const dd::Graph g;
  const auto images = g.placeholder("images", dd::uint8, {"batch", kSide, kSide});
  const auto pixels = expand_dims(cast(images, dd::float32) / 128 - 0.5, 1);
  const auto features = conv_block("conv1", conv_block("conv0", pixels, 32), 64);
  const auto logits = dense("dense", flatten(features), kClasses).named("logits");
  g.set_outputs({logits, argmax(logits).named("classes")});
  return g;
}

// It rises at first, since full steps from random weights can switch off every relu6 for good, and then falls to 0.
dd::Tensor learning_rate(std::int64_t step, std::int64_t steps) {
  constexpr double kHighest = 0.004;
  constexpr double kRisingSteps = 100;
  const auto done = static_cast<double>(step);
  const double rate = kHighest * std::min(1.0, (done + 1) / kRisingSteps) * (1 - done / static_cast<double>(steps));
  return dd::Tensor::scalar(static_cast<float>(rate));
}

void train(const dd::Graph& g, const Examples& examples, const Options& options) {
  const auto labels = g.placeholder("labels", dd::int64, {"batch"});
  const auto rate = g.placeholder("rate", dd::float32, {});
  const auto loss = cross_entropy(g["logits"], labels).named("loss");
  // The forward pass, the backward pass and the update are one plan.
  const auto step =
      dd::compile({g["images"], labels, rate}, {loss}, dd::Adam{.lr = rate}.minimize(loss), options.compile);

  std::vector<std::int64_t> order(examples.count());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(1);
  const std::int64_t batches = (examples.count() + kBatch - 1) / kBatch;
  for (int epoch = 0; epoch < options.epochs; ++epoch) {
    std::ranges::shuffle(order, random);
    ProgressBar bar(fmt::format("epoch {}/{}", epoch + 1, options.epochs), batches);
    for (std::int64_t first = 0; first < examples.count(); first += kBatch) {
      const Examples batch = examples.at(std::span(order).subspan(first, std::min(kBatch, examples.count() - first)));
      const dd::Tensor lr = learning_rate(epoch * batches + first / kBatch, options.epochs * batches);
      bar.advance(step(batch.images, batch.labels, lr)[0].item<double>());
    }
  }
}

double accuracy(const dd::Graph& g, const Examples& examples, const Options& options) {
  const auto hits = sum(cast(equal(g["classes"], g["labels"]), dd::int64));
  const auto count_hits = dd::compile({g["images"], g["labels"]}, {hits}, {}, options.compile);
  double total = 0;
  for (std::int64_t first = 0; first < examples.count(); first += kBatch) {
    const std::int64_t end = std::min(first + kBatch, examples.count());
    total += count_hits(examples.images.rows(first, end), examples.labels.rows(first, end))[0].item<double>();
  }
  return total / static_cast<double>(examples.count());
}

Data find_data(const std::string& folder) {
  try {
    Data data = load_data(folder);
    fmt::print(stderr, "Training on the {} images in {}\n", data.training.count(), folder);
    return data;
  } catch (const dd::Error& error) {
    fmt::print(stderr,
               "Fashion-MNIST cannot be read: {}\nTraining on a built-in problem instead: the slant of a stroke\n",
               error.what());
    return draw_strokes();
  }
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Trains a convolutional network on Fashion-MNIST, saves it, loads it again and tests that copy.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--data", options.data, "The folder of the four gzipped IDX files");
  app.add_option("--model", options.model, "The graph file to write");
  app.add_option("--epochs", options.epochs)->check(CLI::Range(1, 1000));
  app.add_option("--threads", options.compile.threads, "0 is one for each core")->check(CLI::Range(0, 1024));
  try {
    app.parse(argc, argv);
    const Data data = find_data(options.data);
    const dd::Graph g = network();
    train(g, data.training, options);
    dd::save(g, options.model);
    fmt::print(stderr, "Saved {}; testing a copy loaded from it on {} other images\n", options.model,
               data.test.count());
    fmt::print("test accuracy: {:.4f}\n", accuracy(dd::load(options.model), data.test, options));
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const dd::Error& error) {
    fmt::print(stderr, "demo: {}\n", error.what());
    return 1;
  }
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) { return demo::run(argc, argv); }
