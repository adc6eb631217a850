// Writes the model that docs/examples/fine-tune-onnx.c starts from. It tells which quadrant a point is in.
#include <cstdio>

#include "dodiff/error.hpp"
#include "dodiff/fit.hpp"
#include "dodiff/io.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/losses.hpp"

namespace dd = dodiff;

int main(int argc, char** argv) try {
  if (argc != 2) throw dd::Error("usage: quadrants_model OUT.onnx");
  const dd::Tensor points = dd::Tensor::uniform(dd::float32, {512, 2}, 1, -1, 1);
  const dd::Tensor quadrants = dd::Tensor::empty(dd::int64, {512});
  const float* point = points.data<float>();
  for (std::int64_t& quadrant : quadrants.values<std::int64_t>()) {
    quadrant = (point[0] > 0 ? 2 : 0) + (point[1] > 0 ? 1 : 0);
    point += 2;
  }

  const dd::Graph graph;
  const auto x = graph.placeholder("x", dd::float32, {"batch", 2});
  const auto labels = graph.placeholder("labels", dd::int64, {"batch"});
  const auto logits = dd::layers::dense(relu(dd::layers::dense(x, "body", 16)), "head", 4).named("logits");
  dd::fit({.inputs = {x, labels}, .loss = cross_entropy(logits, labels)}, {points, quadrants},
          {.optimizer = dd::Adam{.lr = 0.01}, .epochs = 10});
  graph.set_outputs({logits});
  dd::save(graph, argv[1]);
} catch (const dd::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
