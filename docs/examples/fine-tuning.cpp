// Fine-tunes the ONNX model zoo's MNIST network on digits that are turned by 90 degrees, and then gives it a new head.
//   fine-tuning MODEL.onnx IMAGES.idx LABELS.idx OUT.onnx
#include <cstdio>
#include <dodiff/dodiff.hpp>

namespace dd = dodiff;

namespace {

constexpr std::int64_t kTrainingImages = 1300;
constexpr std::int64_t kBatch = 32;

struct Digits {
  dd::Tensor images;
  dd::Tensor labels;
};

Digits turned_digits(const char* images, const char* labels) {
  const dd::Graph g;
  const auto upright = expand_dims(cast(g.constant(dd::load_idx(images)), dd::float32), 1);
  return {dd::eval(flip(transpose(upright, {0, 1, 3, 2}), 2)), dd::load_idx(labels).cast(dd::int64)};
}

// The share of the digits kept from training that `logits` gets right.
double accuracy(const dd::Variable& x, const dd::Variable& logits, const Digits& digits) {
  const std::int64_t count = digits.labels.element_count();
  const auto right = equal(argmax(logits), x.graph().constant(digits.labels.rows(kTrainingImages, count)));
  return dd::eval(mean(cast(right, dd::float64)), {{x, digits.images.rows(kTrainingImages, count)}}).item<double>();
}

void train(const dd::Variable& x, const dd::Variable& logits, const Digits& digits) {
  const auto labels = x.graph().placeholder("", dd::int64, {"batch"});
  // The network starts out sure of its wrong answers. Softening its logits keeps the first steps from wrecking it.
  const auto loss = cross_entropy(logits / 100, labels);
  const auto step = dd::compile({x, labels}, {loss}, dd::Adam{.lr = 0.01}.minimize(loss));
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (std::int64_t first = 0; first < kTrainingImages; first += kBatch) {
      const std::int64_t end = std::min(first + kBatch, kTrainingImages);
      step(digits.images.rows(first, end), digits.labels.rows(first, end));
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw dd::Error("usage: fine-tuning MODEL.onnx IMAGES.idx LABELS.idx OUT.onnx");
  const dd::Graph g = dd::load_onnx(argv[1], {.lift_batch = true});
  const Digits digits = turned_digits(argv[2], argv[3]);
  const auto x = g["Input3"];
  const auto logits = g.outputs().front();

  std::printf("before: %.3f\n", accuracy(x, logits, digits));
  train(x, logits, digits);
  const double tuned = accuracy(x, logits, digits);
  std::printf("fine-tuned: %.3f\n", tuned);
  dd::save_onnx(dd::extract({x}, {logits}), argv[4]);

  // Eleven classes leave room for "no digit". Only the new head is trained.
  for (const auto& weight : g.parameters()) dd::freeze(weight);
  const auto features = g["Pooling160_Output_0_reshape0"];
  const auto w = g.parameter("head/w", dd::Tensor::normal(dd::float32, {256, 11}, 1, 0, 1e-3));
  const auto b = g.parameter("head/b", dd::Tensor::zeros(dd::float32, {11}));
  const auto head = matmul(features, w) + b;
  train(x, head, digits);
  std::printf("new head: %.3f\n", accuracy(x, head, digits));
  return tuned >= 0.9 ? 0 : 1;
} catch (const dd::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
