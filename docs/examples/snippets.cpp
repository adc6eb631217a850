// The code of the manual's pages that have no program of their own. It fails unless each part does what its page says.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <fstream>
#include <iostream>

namespace dd = dodiff;

namespace {

using Reals = std::vector<double>;

// The class is the largest of a row's first three numbers.
struct Rows {
  dd::Tensor xs = dd::Tensor::normal(dd::float32, {200, 4}, 1);
  dd::Tensor ys = dd::eval(argmax(slice(dd::Graph().constant(xs), 0, 3, 1)));
};

bool concepts() {
  const dd::Graph g;
  auto x = g.placeholder("x", dd::float32, {"batch", 3});
  auto twice = dd::concatenate({x, x});

  auto total = g.state("total", 0.0f);
  auto add = dd::compile({x}, {total}, {{.target = total, .value = total + sum(x)}});
  const dd::Tensor ones = dd::Tensor::full(dd::float32, {2, 3}, 1);
  const dd::Tensor before = add(ones)[0];
  const dd::Tensor after = total.value();
  return to_string(twice.type()) == "float32[2*batch, 3]" && before.item<int>() == 0 && after.item<int>() == 6;
}

bool from_libtorch() {
  const auto [xs, ys] = Rows();
  const dd::Graph g;
  auto x = g.placeholder("x", dd::float32, {"batch", 4});
  auto y = g.placeholder("y", dd::int64, {"batch"});
  auto logits = dd::layers::dense(relu(dd::layers::dense(x, "fc1", 16)), "fc2", 3);
  auto loss = cross_entropy(logits, y);

  auto step = dd::compile({x, y}, {loss}, dd::AdamW{.lr = 0.01}.minimize(loss));
  for (int i = 0; i < 200; ++i) step(xs, ys);
  const dd::Tensor classes = dd::compile({x}, {argmax(logits)})(xs)[0];

  dd::save_safetensors({{"fc1.weight", xs.rows(0, 16)}, {"fc1.bias", dd::Tensor::zeros(dd::float32, {16})}},
                       "state.safetensors");
  const dd::NamedTensors weights = dd::load_safetensors("state.safetensors");
  g["fc1/weights"].set_value(dd::run_op("transpose", {weights.at("fc1.weight")})[0]);
  g["fc1/bias"].set_value(weights.at("fc1.bias"));
  return dd::eval(mean(cast(equal(g.constant(classes), g.constant(ys)), dd::float32))).item<double>() > 0.95 &&
         g["fc1/weights"].value().data<float>()[1] == xs.data<float>()[4];
}

bool from_samediff() {
  const auto [xs, ys] = Rows();
  const dd::Graph g;
  auto input = g.placeholder("input", dd::float32, {"batch", 4});
  auto label = g.placeholder("label", dd::int64, {"batch"});
  auto w = g.parameter("w", dd::init::xavier_uniform()({.shape = {4, 3}}));
  auto logits = matmul(input, w).named("logits");

  const dd::Task task{.inputs = {input, label}, .loss = cross_entropy(logits, label)};
  dd::fit(task, {xs, ys}, {.optimizer = dd::Adam{.lr = 0.1}, .epochs = 20});
  const dd::Tensor output = dd::eval(softmax(g["logits"]), {{input, xs}});
  return dd::classification_metrics(output, ys).accuracy > 0.9;
}

bool data() {
  std::ofstream("penguins.csv") << "Species;Bill;Mass\nGentoo;46,5;4500\nAdelie;39;3750\n";
  const dd::Table table = dd::load_csv("penguins.csv", {.labels = {"species"}, .columns = {"bill", "mass"}});
  return table.features.to_vector<double>() == Reals{46.5, 4500, 39, 3750} && table.classes[0] == "Adelie";
}

bool derivatives() {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float64, {"batch", 1});
  const auto w = g.parameter("w", dd::Tensor({1, 1}, Reals{0.5}));
  const dd::Tensor values({2, 1}, Reals{1, 2});

  auto u = tanh(matmul(x, w));
  auto du = dd::grad(u, x);
  auto residual = dd::grad(du, x) + u;
  auto dw = dd::grad(mean(square(residual)), w);

  const auto loss = sum(dw);
  auto check = dd::check_gradients(loss, {w, x}, {{x, values}}, {.order = 2});
  if (!check) std::cerr << to_string(check) << '\n';
  return check.passed;
}

bool whitening() {
  const dd::Graph g;
  const auto x = g.parameter("x", dd::Tensor({2, 2}, Reals{2, 0, 0, 2}));

  auto covariance = matmul(x, x, {.transpose_a = true});
  auto whitened = matmul(x, symmetric_rsqrt(covariance));
  return dd::check_gradients(whitened, {x}, {}, {.order = 2}).passed;
}

bool mapping() {
  const dd::Graph g;
  const auto points = g.constant(dd::Tensor({2, 2}, Reals{4, 5, 1, 3}));
  const auto centre = g.constant(dd::Tensor({2}, Reals{1, 1}));
  const auto w = g.parameter("w", centre.value());
  const auto& x = points;
  const auto& y = centre;

  auto distance = [](const dd::Variables& v) { return dd::Variables{norm2(v[0] - v[1])}; };
  auto distances = dd::vmap(distance, {points, centre}, {.input_axes = {0, std::nullopt}})[0];

  auto loss = [&](const dd::Variables& sample) { return square(matmul(sample[0], w) - sample[1]); };
  auto gradients = dd::per_sample_grad(loss, {x, y}, {w});
  return dd::eval(distances).to_vector<float>() == std::vector<float>{5, 2} &&
         dd::eval(gradients[0]).to_vector<double>() == Reals{64, 80, 6, 18};
}

bool editing() {
  const dd::Graph pretrained;
  const auto hidden = dd::layers::dense(pretrained.placeholder("image", dd::float32, {"batch", 4}), "dense", 2);
  (hidden * sigmoid(hidden)).named("features");

  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float32, {"batch", 4});
  const auto output = relu(tanh(x).named("hidden"));
  dd::replace_all_uses(g["hidden"], dropout(g["hidden"], 0.1));

  dd::Graph backbone = dd::extract({}, {pretrained["features"]});
  for (const auto& weights : backbone.parameters()) dd::freeze(weights);

  auto scope = g.scope("backbone");
  auto features = dd::splice(g, backbone, {{"image", x}})[0];

  dd::Pattern swish(1, [](const dd::Variables& v) { return v[0] * sigmoid(v[0]); });
  std::vector<dd::Match> matches = dd::find_pattern(g, swish);
  dd::replace_pattern(g, swish, [](const dd::Variables& v) { return silu(v[0]); });
  return !output.node().inputs()[0].is_same(g["hidden"]) && g.parameters().empty() && matches.size() == 1 &&
         features.node().op().name == "silu";
}

bool exporting() {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float32, {});
  const auto loss = square(x);
  auto slope = grad(loss, x).named("slope");
  g.set_outputs({loss, slope});
  dd::save_onnx(g, "model.onnx");

  const dd::Graph loaded = dd::load("model.onnx");
  return dd::eval(loaded["slope"], {{loaded["x"], dd::Tensor::scalar(3.0f)}}).item<double>() == 6;
}

// A small model with a batch of 1 stands in for the model zoo's.
bool importing() {
  const dd::Graph small;
  small.set_outputs({dd::layers::dense(small.placeholder("Input3", dd::float32, {1, 4}), "dense", 3)});
  dd::save_onnx(small, "mnist.onnx");

  dd::Graph g = dd::load("mnist.onnx", {.lift_batch = true});
  auto labels = g.placeholder("labels", dd::int64, {"batch"});
  auto loss = cross_entropy(g.outputs()[0], labels);
  auto step = dd::compile({g["Input3"], labels}, {loss}, dd::Adam{}.minimize(loss));

  const auto [xs, ys] = Rows();
  const auto first = step(xs, ys)[0].item<double>();
  return step(xs, ys)[0].item<double>() < first;
}

bool weights_by_name() {
  const dd::Graph g;
  dd::layers::dense(g.placeholder("x", dd::float32, {1, 4}), "body", 3);
  const dd::Graph other = dd::copy(g);
  other.parameter("temperature", 1.0f);

  dd::save_weights(g, "weights.safetensors");
  const dd::WeightsReport report = dd::load_weights(other, "weights.safetensors", {.allow_missing = true});
  for (const std::string& name : report.missing) std::cout << name << " keeps its value\n";
  return report.loaded.size() == 2 && report.missing.size() == 1;
}

}  // namespace

int main() {
  int number = 0;
  for (const auto part : {concepts, from_libtorch, from_samediff, data, derivatives, whitening, mapping, editing,
                          exporting, importing, weights_by_name}) {
    ++number;
    if (part()) continue;
    std::cerr << "part " << number << " does not do what its page says\n";
    return 1;
  }
}
