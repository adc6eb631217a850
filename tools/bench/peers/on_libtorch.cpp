// Times LibTorch from C++ on mlp_tiny's Adam step and on that network's inference at batch 1, for on_libtorch.py.
// No target builds this file: it needs LibTorch, which `run_peers libtorch` installs.
//
// Standard input holds float32 arrays: each layer's weights [out, in] and bias, and then the batch's x and y.
#include <torch/optim/adam.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace {

using Tensors = std::vector<torch::Tensor>;

constexpr std::array<std::int64_t, 4> kWidths{16, 64, 64, 4};
constexpr std::int64_t kBatch = 32;
constexpr double kRate = 1e-3;

torch::Tensor read_tensor(torch::IntArrayRef shape) {
  torch::Tensor tensor = torch::empty(shape);
  if (std::fread(tensor.data_ptr(), 1, tensor.nbytes(), stdin) != tensor.nbytes())
    throw std::runtime_error("the input is too short");
  return tensor;
}

Tensors trainable_copies(const Tensors& values) {
  Tensors copies;
  for (const torch::Tensor& value : values) copies.push_back(value.clone().requires_grad_());
  return copies;
}

torch::Tensor network(const Tensors& parameters, torch::Tensor x) {
  for (std::size_t i = 0; i < parameters.size(); i += 2) {
    x = torch::linear(i == 0 ? x : torch::tanh(x), parameters[i], parameters[i + 1]);
  }
  return x;
}

// Prints the first five results, and the median and the least time of 15 blocks of calls.
void report(const char* measure, const std::function<float()>& call) {
  constexpr int kCallsABlock = 300;
  std::printf(R"({"measure": "%s", "results": [)", measure);
  for (int i = 0; i < 5; ++i) std::printf("%s%.9g", i == 0 ? "" : ", ", static_cast<double>(call()));
  std::array<double, 15> blocks{};
  for (double& block : blocks) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCallsABlock; ++i) call();
    block = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kCallsABlock;
  }
  std::sort(blocks.begin(), blocks.end());
  std::printf("], \"median_us\": %.3f, \"least_us\": %.3f}\n", blocks[blocks.size() / 2], blocks.front());
}

// As LibTorch's documentation shows it.
void time_optimizer(const Tensors& start, const torch::Tensor& x, const torch::Tensor& y) {
  const Tensors parameters = trainable_copies(start);
  torch::optim::Adam adam(parameters, torch::optim::AdamOptions(kRate));
  report("adam", [&] {
    adam.zero_grad();
    const torch::Tensor loss = torch::mse_loss(network(parameters, x), y);
    loss.backward();
    adam.step();
    return loss.item<float>();
  });
}

// With the private op behind Python's `fused=True`, which torch::optim::Adam does not offer.
void time_fused_op(const Tensors& start, const torch::Tensor& x, const torch::Tensor& y) {
  const Tensors parameters = trainable_copies(start);
  Tensors means;
  Tensors squares;
  for (const torch::Tensor& value : start) {
    means.push_back(torch::zeros_like(value));
    squares.push_back(torch::zeros_like(value));
  }
  const Tensors steps(start.size(), torch::zeros({}));
  Tensors gradients(start.size());
  report("fused_adam", [&] {
    const torch::Tensor loss = torch::mse_loss(network(parameters, x), y);
    loss.backward();
    const torch::NoGradGuard no_grad;
    for (std::size_t i = 0; i < parameters.size(); ++i) gradients[i] = std::move(parameters[i].mutable_grad());
    *steps.front().data_ptr<float>() += 1;
    at::_fused_adam_(parameters, gradients, means, squares, {}, steps, kRate, 0.9, 0.999, 0.0, 1e-8, false, false);
    return loss.item<float>();
  });
}

void time_inference(const Tensors& parameters, const torch::Tensor& x) {
  const c10::InferenceMode inference;
  const torch::Tensor sample = x.narrow(0, 0, 1).clone();
  report("inference", [&] { return *network(parameters, sample).data_ptr<float>(); });
}

}  // namespace

int main() try {
  // A fitted batch must not slow the peer with subnormal numbers.
  at::globalContext().setFlushDenormal(true);
  Tensors parameters;
  for (std::size_t i = 0; i + 1 < kWidths.size(); ++i) {
    parameters.push_back(read_tensor({kWidths[i + 1], kWidths[i]}));
    parameters.push_back(read_tensor({kWidths[i + 1]}));
  }
  const torch::Tensor x = read_tensor({kBatch, kWidths.front()});
  const torch::Tensor y = read_tensor({kBatch, kWidths.back()});
  time_optimizer(parameters, x, y);
  time_fused_op(parameters, x, y);
  time_inference(parameters, x);
} catch (const std::exception& error) {
  std::fprintf(stderr, "on_libtorch: %s\n", error.what());
  return 1;
}
