// Trains a convolutional network, saves it, and tests the copy that it loads again.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <dodiff/dodiff.hpp>

#include "data.hpp"
#include "platform/program.hpp"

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

dd::Variable conv_block(const dd::Variable& x, const std::string& name, std::int64_t channels) {
  const auto mixed = dd::layers::conv(x, name, channels, {3, 3}, {.pads = 1}, {.init = dd::init::lecun_normal()});
  return lrn(max_pool(relu6(mixed), {2, 2}, {.strides = 2}), {.radius = 2, .alpha = 0.02, .beta = 0.75, .axis = 1});
}

// The graph scales the pixels itself, so the saved model takes images as they are.
dd::Graph network() {
  const dd::Graph g;
  const auto images = g.placeholder("images", dd::uint8, {"batch", kSide, kSide});
  const auto pixels = expand_dims(cast(images, dd::float32) / 128 - 0.5, 1);
  const auto features = flatten(conv_block(conv_block(pixels, "conv0", 32), "conv1", 64));
  const auto logits = dd::layers::dense(features, "dense", kClasses, {.init = dd::init::lecun_normal()});
  g.set_outputs({logits.named("logits"), argmax(logits).named("classes")});
  return g;
}

dd::Task classification(const dd::Graph& g) {
  const auto labels = g.placeholder("", dd::int64, {"batch"});
  return {.inputs = {g["images"], labels},
          .loss = cross_entropy(g["logits"], labels),
          .prediction = softmax(g["logits"]),
          .target = labels};
}

void train(const dd::Graph& g, const dd::Dataset& examples, const Options& options) {
  // The rate rises at first, since full steps from random weights can switch off every relu6 for good.
  const dd::Warmup rate{
      .steps = 100,
      .then = dd::PolynomialDecay{.start = 0.004, .steps = 1 + options.epochs * examples.row_count() / kBatch}};
  dd::fit(classification(g), examples,
          {.optimizer = dd::Adam{.lr = rate},
           .epochs = options.epochs,
           .batch = kBatch,
           .progress = true,
           .compile = options.compile});
  dd::prune(g, g.outputs());
}

Data find_data(const std::string& folder) {
  try {
    Data data = load_data(folder);
    fmt::print(stderr, "Training on the {} images in {}\n", data.training.row_count(), folder);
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
  std::string precision = "float32";
  app.add_option("--precision", precision, "The type to which products round their operands")
      ->check(CLI::IsMember({"float32", "bfloat16"}));
  try {
    app.parse(argc, argv);
    if (precision == "bfloat16") options.compile.precision = dd::bfloat16;
    const Data data = find_data(options.data);
    const dd::Graph g = network();
    train(g, data.training, options);
    dd::save(g, options.model);
    fmt::print(stderr, "Saved {}; testing a copy loaded from it on {} other images\n", options.model,
               data.test.row_count());
    const dd::Evaluation test =
        dd::evaluate(classification(dd::load(options.model)), data.test, {.batch = kBatch, .compile = options.compile});
    fmt::print("test accuracy: {:.4f}\n", test.classification->accuracy);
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

int main(int argc, char** argv) {
  dodiff::platform::set_up_program(argc, argv);
  return demo::run(argc, argv);
}
