#include "dodiff/schedules.hpp"

#include <algorithm>
#include <numbers>

#include "base/message.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff {
namespace {

void check_settings(std::string_view schedule, std::initializer_list<std::pair<const char*, double>> settings) {
  for (const auto& [name, value] : settings) check_setting(message("{}'s {}", schedule, name), value);
}

}  // namespace

Variable ExponentialDecay::operator()(const Variable& t) const {
  check_settings("ExponentialDecay", {{"start", start}, {"factor", factor}});
  check_count("ExponentialDecay's steps", steps);
  return start * pow(factor, t / steps);
}

Variable StepDecay::operator()(const Variable& t) const {
  check_settings("StepDecay", {{"start", start}, {"factor", factor}});
  check_count("StepDecay's steps", steps);
  return start * pow(factor, floor(t / steps));
}

Variable InverseDecay::operator()(const Variable& t) const {
  check_settings("InverseDecay", {{"start", start}, {"gamma", gamma}, {"power", power}});
  return start / pow(1 + gamma * t, power);
}

Variable SigmoidDecay::operator()(const Variable& t) const {
  check_settings("SigmoidDecay", {{"start", start}, {"gamma", gamma}});
  return start * sigmoid(gamma * (midpoint - t));
}

Variable PolynomialDecay::operator()(const Variable& t) const {
  check_settings("PolynomialDecay", {{"start", start}, {"end", end}, {"power", power}});
  check_count("PolynomialDecay's steps", steps);
  return end + (start - end) * pow(1 - minimum(t, steps) / steps, power);
}

Variable CosineDecay::operator()(const Variable& t) const {
  check_settings("CosineDecay", {{"start", start}, {"end", end}});
  check_count("CosineDecay's steps", steps);
  const Variable phase = (restart ? mod(t, steps) : minimum(t, steps)) / steps;
  return end + (start - end) / 2 * (1 + cos(std::numbers::pi * phase));
}

Variable Piecewise::operator()(const Variable& t) const {
  if (rates.size() != boundaries.size() + 1) {
    fail("Piecewise needs {} rates for {} boundaries, but has {}", boundaries.size() + 1, boundaries.size(),
         rates.size());
  }
  if (!std::ranges::is_sorted(boundaries)) fail("Piecewise's boundaries must rise, but are {}", boundaries);
  for (const double rate : rates) check_setting("Piecewise's rate", rate);
  Variable rate = t.graph().constant(Tensor::scalar(rates[0]));
  for (std::size_t piece = 0; piece < boundaries.size(); ++piece) {
    rate = where(t >= boundaries[piece], rates[piece + 1], rate);
  }
  return rate;
}

Variable Cyclic::operator()(const Variable& t) const {
  check_settings("Cyclic", {{"low", low}, {"high", high}, {"factor", factor}});
  check_count("Cyclic's period", period);
  const Variable height = 1 - abs(2 * mod(t, period) / period - 1);
  return low + (high - low) * height * pow(factor, floor(t / period));
}

Variable Warmup::operator()(const Variable& t) const {
  check_setting("Warmup's steps", static_cast<double>(steps));
  if (steps == 0) return then.at(t);
  return then.at(maximum(t - steps, 0)) * minimum((t + 1) / steps, 1);
}

}  // namespace dodiff
