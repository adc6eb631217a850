#include <algorithm>
#include <cmath>

#include "dodiff/grad.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/vmap.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

// The sum of the products, and that of their sizes.
std::pair<double, double> dot(const Tensors& a, const Tensors& b) {
  std::pair<double, double> total;
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::int64_t element = 0; element < a[i].element_count(); ++element) {
      const double product = a[i].data<double>()[element] * b[i].data<double>()[element];
      total.first += product;
      total.second += std::abs(product);
    }
  }
  return total;
}

// Another input that is as valid: reals a little smaller, and a mask or indices in reverse order.
Tensor varied(const Tensor& value) {
  const Tensor other = value.cast(float64);
  if (is_floating(value.dtype())) {
    for (double& element : other.values<double>()) element *= 0.96875;
  } else if (value.rank() == 1 && value.dtype() != boolean) {
    return value;  // may be sizes, axes or sorted
  } else {
    std::ranges::reverse(other.values<double>());
  }
  return other.cast(value.dtype());
}

// Batches the input number `only`, or all if there is none of that number.
void check_vmap(const Row& row, std::size_t only) {
  Trial trial(row);
  const Variables first = trial.inputs;
  Variables second = first;
  Variables inputs = first;
  VmapOptions options;
  for (std::size_t i = 0; i < first.size(); ++i) {
    options.input_axes.emplace_back(only == first.size() || only == i ? std::optional(0) : std::nullopt);
    if (!options.input_axes.back()) continue;
    second[i] = trial.feed(varied(trial.values[i]));
    inputs[i] = stack({first[i], second[i], first[i]});
  }
  const GraphFunction function = [&](const Variables& sample) { return apply_row(row, trial.graph, sample); };
  Variables expected = function(second);
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = stack({trial.outputs[i], expected[i], trial.outputs[i]});
  const Variables mapped = vmap(function, inputs, options);
  CHECK(close(eval(mapped, trial.feeds(), {.threads = 1}), eval(expected, trial.feeds(), {.threads = 1})));
  trial.graph.verify();
}

}  // namespace

TEST_CASE("jvp is the adjoint of vjp", "[table][jvp]") {
  for_each_row([](const Row& row) {
    if (order_of(row) == 0 || !is_small(row)) return;
    Trial trial(row);
    if (std::ranges::any_of(trial.outputs, is_narrow) || std::ranges::any_of(trial.inputs, is_narrow)) return;
    const Trial::Derivatives reverse = trial.differentiate();
    Variables tangents;
    for (const Variable& x : reverse.xs)
      tangents.push_back(trial.feed(Tensor::uniform(float64, trial.value_of(x).shape(), x.id(), -2, 2)));
    const auto values = [&](const Variables& variables) { return eval(variables, trial.feeds(), {.threads = 1}); };
    const auto [pushed, size] = dot(values(jvp(reverse.ys, reverse.xs, tangents)), values(reverse.cotangents));
    const auto [pulled, other_size] = dot(values(tangents), values(reverse.gradients));
    CHECK(std::abs(pushed - pulled) <= 1e-11 * (1 + size + other_size));
  });
}

TEST_CASE("vmap equals a loop, whichever inputs are batched", "[table][vmap]") {
  for_each_row([](const Row& row) {
    if (row.inputs.empty() || !is_small(row)) return;
    // Samples whose sizes depend on their values cannot be stacked.
    if (!std::ranges::all_of(Trial(row).outputs, [](const Variable& y) { return y.shape().is_static(); })) return;
    for (std::size_t only = row.inputs.size() == 1 ? 1 : 0; only <= row.inputs.size(); ++only) {
      INFO("batched: " << (only == row.inputs.size() ? "all" : "input " + std::to_string(only)));
      check_vmap(row, only);
    }
  });
}

}  // namespace dodiff::testing
