// The code of docs/guides/adding-an-op.md. It fails unless the ops give the right values and derivatives.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <numbers>

namespace dd = dodiff;

namespace {

void register_snake() {
  dd::register_op({
      .name = "snake",
      .summary = "x + sin(frequency x)^2 / frequency.",
      .attributes = {{"frequency", 1.0}},
      .traits = dd::Trait::elementwise,
      .infer = dd::same_as_input,
      .decompose = [](const dd::BuildContext& op) -> dd::Variables {
        const double frequency = op.attribute<double>("frequency");
        return {op.input(0) + square(sin(frequency * op.input(0))) / frequency};
      },
  });
}

dd::TensorTypes infer_lambert_w(const dd::InferContext& op) {
  if (op.dtype(0) != dd::float64) throw dd::Error(op.describe(0) + " must be float64");
  return {op.type(0)};
}

void compute_lambert_w(const dd::TensorCall& call) {
  const auto xs = call.inputs[0].values<double>();
  const auto ws = call.outputs[0].values<double>();
  for (std::size_t i = 0; i < xs.size(); ++i) {
    double w = std::log1p(xs[i]);
    for (int step = 0; step < 20; ++step) w -= (w - xs[i] * std::exp(-w)) / (1 + w);
    ws[i] = w;
  }
}

void register_lambert_w() {
  dd::register_op({
      .name = "lambert_w",
      .summary = "The w for which w exp(w) = x, for x from 0 to 1e6.",
      .traits = dd::Trait::elementwise,
      .infer = infer_lambert_w,
      .doDiff = [](const dd::DiffContext& op) -> dd::Gradients {
        return {op.gradient() / (op.input(0) + exp(op.output()))};
      },
      .kernel = dd::tensor_kernel(compute_lambert_w),
  });
}

void compute_neighbour_sum(const dd::TensorCall& call) {
  const auto xs = call.inputs[0].to_vector<double>();
  const std::size_t n = xs.size();
  const auto sums = call.outputs[0].values<double>();
  for (std::size_t i = 0; i < n; ++i) sums[i] = xs[(i + n - 1) % n] + xs[(i + 1) % n];
}

void sparsity_of_neighbour_sum(const dd::SparsityContext& op) {
  const std::int64_t n = op.shape(0).element_count().size();
  for (std::int64_t i = 0; i < n; ++i) op.add(i, op.unite(op.of(0, (i + n - 1) % n), op.of(0, (i + 1) % n)));
}

bool has_two_entries_in_each_row() {
  dd::register_op({
      .name = "neighbour_sum",
      .summary = "The sum of each element's two neighbours in a ring.",
      .infer = dd::same_as_input,
      .doDiff = [](const dd::DiffContext& op) -> dd::Gradients {
        return {dd::apply_op("neighbour_sum", {op.gradient()})};
      },
      .sparsity = sparsity_of_neighbour_sum,
      .kernel = dd::tensor_kernel(compute_neighbour_sum),
  });
  const auto x = dd::Graph().parameter("x", dd::Tensor::zeros(dd::float64, {8}));
  const auto jacobian = dd::sparse_jacobian(dd::apply_op("neighbour_sum", {x}), x);
  return dd::eval(jacobian.values).to_vector<double>() == std::vector<double>(16, 1);
}

}  // namespace

int main() {
  register_snake();
  register_lambert_w();
  if (!has_two_entries_in_each_row()) return 1;

  dd::Graph g;
  auto x = g.placeholder("x", dd::float64, {"n"});
  auto y = dd::apply_op("snake", {dd::apply_op("lambert_w", {x})}, {{"frequency", 2.0}}).named("y");
  const dd::Tensor xs = dd::Tensor::uniform(dd::float64, {10}, 1, 0.1, 5);
  const dd::GradientCheck check = dd::check_gradients(y, {x}, {{x, xs}}, {.order = 2});
  std::cout << to_string(check) << '\n';

  const dd::Graph loaded = dd::from_json(dd::to_json(g));
  const auto at_e = dd::compile({loaded["x"]}, {loaded["y"]})(dd::Tensor::full(dd::float64, {1}, std::numbers::e))[0];
  return check.passed && std::abs(at_e.item<double>() - (1 + std::pow(std::sin(2), 2) / 2)) < 1e-12 ? 0 : 1;
}
