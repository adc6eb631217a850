// A control loop: each tick computes a policy's action and its Jacobian, on one thread and with no allocation.
//   controller POLICY.onnx
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <dodiff/dodiff.hpp>

namespace dd = dodiff;

int main(int argc, char** argv) try {
  if (argc != 2) throw dd::Error("usage: controller POLICY.onnx");
  const dd::Graph g = dd::load_onnx(argv[1]);
  // A plan prepares constant weights once, rather than on each call.
  for (const auto& weight : g.parameters()) dd::freeze(weight);
  const auto observation = g.placeholders().front();
  const auto action = g.outputs().front();
  const auto slopes = reshape(dd::jacobian(action, observation), {action.shape()[-1], observation.shape()[-1]});
  const auto tick = dd::compile({observation}, {action, slopes}, {}, {.threads = 1});

  const auto buffer = [](const dd::Variable& like) { return dd::Tensor::zeros(like.dtype(), like.shape().sizes()); };
  const std::array inputs{buffer(observation)};
  const std::array outputs{buffer(action), buffer(slopes)};
  tick.run_into(inputs, outputs);  // the first call plans

  std::vector<double> microseconds(10'000);
  float phase = 0;
  for (double& time : microseconds) {
    for (float& sensor : inputs[0].values<float>()) sensor = std::sin(phase += 0.37F);
    const auto start = std::chrono::steady_clock::now();
    tick.run_into(inputs, outputs);
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(microseconds);
  std::printf("action %s, Jacobian %s\n", to_string(action.shape()).c_str(), to_string(slopes.shape()).c_str());
  std::printf("tick: median %.1f us, 99th percentile %.1f us\n", microseconds[microseconds.size() / 2],
              microseconds[microseconds.size() * 99 / 100]);
} catch (const dd::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
