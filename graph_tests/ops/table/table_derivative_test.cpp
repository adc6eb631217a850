#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// Gradients against central differences. One random direction tries every element of an input at once.
namespace dodiff::testing {
namespace {

// A sum, and the squares from which to judge its error.
struct Sum {
  double value = 0;
  double squares = 0;
  void add(double term) {
    value += term;
    squares += term * term;
  }
};

struct Slope {
  double value;
  double allowed_error;
};

Tensors evaluate_moved(const Trial& trial, const Variables& ys, const Variable& x, const Tensor& direction,
                       double step) {
  const Tensor moved = trial.value_of(x).clone();
  auto* elements = moved.data<double>();
  const double* along = direction.data<double>();
  for (std::int64_t index = moved.element_count(); index-- > 0;) elements[index] += step * along[index];
  Feeds feeds = trial.feeds();
  std::ranges::find_if(feeds, [&](const Feed& feed) { return feed.variable.is_same(x); })->value = moved;
  return eval(ys, feeds, {.threads = 1});
}

// The slope of the sum of cotangent times y.
Slope central_difference(const Trial& trial, const Trial::Derivatives& derivatives, const Variable& x,
                         const Tensor& direction, double step) {
  const Tensors above = evaluate_moved(trial, derivatives.ys, x, direction, step);
  const Tensors below = evaluate_moved(trial, derivatives.ys, x, direction, -step);
  Sum slope;
  Sum size;
  for (std::size_t output = 0; output < above.size(); ++output) {
    const double* cotangent = trial.value_of(derivatives.cotangents[output]).data<double>();
    const double* high = above[output].data<double>();
    const double* low = below[output].data<double>();
    for (std::int64_t index = above[output].element_count(); index-- > 0;) {
      if (std::isinf(high[index]) && high[index] == low[index]) continue;
      slope.add(cotangent[index] * (high[index] - low[index]) / (2 * step));
      size.add(cotangent[index] * high[index]);
    }
  }
  constexpr double kRelative = 1e-6;
  constexpr double kRounding = 1e-14;
  return {.value = slope.value,
          .allowed_error = (kRelative * std::sqrt(slope.squares)) + (kRounding * (1 + std::sqrt(size.squares)) / step)};
}

// For the message of a failure: the worst of the first few elements.
std::string worst_element(const Trial& trial, const Trial::Derivatives& derivatives, const Variable& x,
                          const Tensor& gradient) {
  const std::int64_t count = std::min<std::int64_t>(gradient.element_count(), 48);
  const Tensor numeric = gradient.clone();
  for (std::int64_t index = 0; index < count; ++index) {
    const Tensor direction = Tensor::zeros(float64, gradient.shape());
    direction.data<double>()[index] = 1;
    numeric.data<double>()[index] = central_difference(trial, derivatives, x, direction, 1e-6).value;
  }
  const Verdict verdict = close(gradient, numeric, 1e-6);
  return verdict ? message("its first {} elements are right", count) : verdict.reason;
}

Verdict matches_differences(const Trial& trial, const Trial::Derivatives& derivatives, const Variable& x,
                            const Tensor& gradient) {
  if (gradient.type() != trial.value_of(x).type()) return {message("the gradient is {}", gradient.type())};
  const Tensor direction = Tensor::uniform(float64, gradient.shape(), x.id(), -1, 1);
  const double* elements = gradient.data<double>();
  const double* along = direction.data<double>();
  Sum analytic;
  for (std::int64_t index = gradient.element_count(); index-- > 0;) analytic.add(elements[index] * along[index]);

  // A shorter step is tried in case one of many elements lies within the longer of a kink.
  Slope slope{};
  for (const double step : {1e-6, 1e-7, 1e-8}) {
    slope = central_difference(trial, derivatives, x, direction, step);
    if (std::isfinite(slope.value) && std::abs(slope.value - analytic.value) <= slope.allowed_error) return {};
  }
  return {message("along a random direction the gradient gives {}, and differences give {}; {}", analytic.value,
                  slope.value, worst_element(trial, derivatives, x, gradient))};
}

}  // namespace

TEST_CASE("derivatives of each order match finite differences", "[table][derivatives]") {
  for_each_row([](const Row& row) {
    Trial trial(row);
    if (std::ranges::any_of(trial.outputs, is_narrow) || std::ranges::any_of(trial.inputs, is_narrow)) return;
    for (int order = 1; order <= order_of(row); ++order) {
      const Trial::Derivatives derivatives = trial.differentiate();
      if (derivatives.gradients.empty()) break;
      const Tensors gradients = eval(derivatives.gradients, trial.feeds(), {.threads = 1});
      for (std::size_t index = 0; index < gradients.size(); ++index) {
        INFO("order " << order << ", by " << to_string(derivatives.xs[index]) << " (cotangents follow the inputs)");
        CHECK(matches_differences(trial, derivatives, derivatives.xs[index], gradients[index]));
      }
    }
    trial.graph.verify();
  });
}

}  // namespace dodiff::testing
