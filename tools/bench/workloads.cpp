// The mathematics of peers/on_torch.py.
#include "workloads.hpp"

#include <numbers>

namespace dodiff::tools {
namespace {

Variable dense(const Graph& g, const std::string& name, const Variable& x) {
  return matmul(x, g[name + ".w"]) + g[name + ".b"];
}

Variable perceptron(const Graph& g, Variable x, Variable (*activation)(const Input&)) {
  x = dense(g, "fc0", x);
  for (int i = 1; g.contains("fc" + std::to_string(i) + ".w"); ++i)
    x = dense(g, "fc" + std::to_string(i), activation(x));
  return x;
}

Variable conv_relu6(const Graph& g, const std::string& name, const Variable& x) {
  return relu6(conv(x, g[name + ".w"], g[name + ".b"], {.pads = 1}));
}

Variable normalized(const Graph& g, const std::string& name, const Variable& x) {
  return layer_norm(x, g[name + ".w"], g[name + ".b"]);
}

Variable across_channels(const Variable& x) { return lrn(x, {.radius = 2, .alpha = 0.02, .beta = 0.75, .axis = 1}); }
Variable max_pool3d(const Variable& x) { return max_pool(x, {2, 2, 2}, {.strides = 2}); }
Variable avg_pool3d(const Variable& x) { return avg_pool(x, {2, 2, 2}, {.strides = 2}); }

Variable mlp_tiny(const Graph& g) { return mean_squared_error(perceptron(g, g["x"], tanh), g["y"]); }

Variable mlp(const Graph& g) { return cross_entropy(perceptron(g, g["x"], relu), g["y"]); }

Variable cnn(const Graph& g) {
  Variable x = g["x"];
  for (const char* name : {"conv0", "conv1"})
    x = across_channels(max_pool(conv_relu6(g, name, x), {2, 2}, {.strides = 2}));
  return cross_entropy(dense(g, "fc0", flatten(x)), g["y"]);
}

Variable conv3d(const Graph& g) {
  const Variable x = avg_pool3d(conv_relu6(g, "conv1", max_pool3d(conv_relu6(g, "conv0", g["x"]))));
  return mean_squared_error(dense(g, "fc0", flatten(x)), g["y"]) + 0.01 * norm2(g["fc0.w"]);
}

Variable transformer(const Graph& g) {
  constexpr int kHeads = 4;
  Variable x = gather(g["tokens"], g["x"]) + g["positions"];
  const Shape shape = x.shape();
  for (const std::string layer : {"0", "1"}) {
    Variable qkv = dense(g, "qkv" + layer, normalized(g, "ln_a" + layer, x));
    qkv = transpose(reshape(qkv, {shape[0], shape[1], 3, kHeads, -1}), {2, 0, 3, 1, 4});
    const Variable heads = attention(select(qkv, 0, 0), select(qkv, 0, 1), select(qkv, 0, 2), {.causal = true});
    x += dense(g, "proj" + layer, reshape(transpose(heads, {0, 2, 1, 3}), shape));
    x += dense(g, "down" + layer, gelu(dense(g, "up" + layer, normalized(g, "ln_b" + layer, x))));
  }
  return cross_entropy(dense(g, "head", x), g["y"]);
}

Variable lstm(const Graph& g) {
  const auto cell = [&](const Variables& state, const Variables& x) -> ScanResult {
    const Variables gates = split(dense(g, "input", x[0]) + matmul(state[0], g["recurrent.w"]), 4, -1);
    const Variable memory = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
    return {.carries = {sigmoid(gates[3]) * tanh(memory), memory}};
  };
  const Variable zeros = full(g, g["x"].dtype(), {g["x"].shape()[1], g["recurrent.w"].shape()[0]}, 0);
  return cross_entropy(dense(g, "head", scan(cell, {zeros, zeros}, {g["x"]}).carries[0]), g["y"]);
}

// The residual of Burgers' equation.
Variable pinn(const Graph& g) {
  constexpr double kViscosity = 0.01 / std::numbers::pi;
  const Variable u = perceptron(g, concatenate({g["x"], g["t"]}, 1), tanh);
  const Variables slopes = grad(u, {g["x"], g["t"]});
  return mean(square(slopes[1] + u * slopes[0] - kViscosity * grad(slopes[0], g["x"])));
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all{
      {"mlp_tiny", mlp_tiny, true},
      {"mlp", mlp, true},
      {"cnn", cnn, true},
      {"conv3d", conv3d, true},
      {"transformer", transformer, true},
      {"lstm", lstm, true},
      {"pinn", pinn, true},
      {"lrn", [](const Graph& g) { return across_channels(g["x"]); }, false},
      {"norm2", [](const Graph& g) { return norm2(g["x"], 1); }, false},
      {"relu6", [](const Graph& g) { return relu6(g["x"]); }, false},
      {"maxpool3d", [](const Graph& g) { return max_pool3d(g["x"]); }, false},
      {"avgpool3d", [](const Graph& g) { return avg_pool3d(g["x"]); }, false},
      {"squared_difference", [](const Graph& g) { return squared_difference(g["x"], g["y"]); }, false},
  };
  return all;
}

}  // namespace dodiff::tools
