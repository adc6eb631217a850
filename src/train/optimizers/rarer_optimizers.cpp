// The update rules that few programs link.
#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "train/optimizers/rule_support.hpp"
#include "train/optimizers/update_step.hpp"

namespace dodiff {

using train::check_moments;
using train::Slot;
using train::Step;
using train::update_parameters;

Updates AdaMax::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  return update_parameters("adamax", parameters, gradients, lr, weight_decay, [&](Step& step) {
    const Variable size = step.rate() / step.correction(beta1);
    step.update([&](const Slot& slot) {
      const Variable first = slot.average("m", beta1, slot.gradient);
      const Variable peak = slot.state("peak");
      return slot.value -
             slot.narrow(size) * first / slot.set(peak, maximum(beta2 * peak, abs(slot.gradient) + epsilon));
    });
  });
}

Updates Nadam::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  check_setting("momentum_decay", momentum_decay);
  return update_parameters("nadam", parameters, gradients, lr, weight_decay, [&](Step& step) {
    const auto momentum_at = [&](const Variable& t) { return beta1 * (1 - 0.5 * pow(0.96, t * momentum_decay)); };
    const Variable now = momentum_at(step.number());
    const Variable next = momentum_at(step.number() + 1);
    const Variable product = step.product("momentum_product", now);
    const Variable of_gradient = step.rate() * (1 - now) / (1 - product);
    const Variable of_moment = step.rate() * next / (1 - product * next);
    const Variable correction = rsqrt(step.correction(beta2));
    step.update([&](const Slot& slot) {
      const Variable first = slot.average("m", beta1, slot.gradient);
      const Variable second = slot.average("v", beta2, square(slot.gradient));
      const Variable ahead = slot.narrow(of_gradient) * slot.gradient + slot.narrow(of_moment) * first;
      return slot.value - ahead / (sqrt(second) * slot.narrow(correction) + epsilon);
    });
  });
}

Updates AMSGrad::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  return update_parameters("amsgrad", parameters, gradients, lr, weight_decay, [&](Step& step) {
    const Variable size = step.rate() / step.correction(beta1);
    const Variable correction = rsqrt(step.correction(beta2));
    step.update([&](const Slot& slot) {
      const Variable first = slot.average("m", beta1, slot.gradient);
      const Variable peak = slot.state("peak");
      const Variable second = slot.set(peak, maximum(peak, slot.average("v", beta2, square(slot.gradient))));
      return slot.value - slot.narrow(size) * first / (sqrt(second) * slot.narrow(correction) + epsilon);
    });
  });
}

Updates AdaBelief::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  return update_parameters("adabelief", parameters, gradients, lr, weight_decay, [&](Step& step) {
    const Variable size = step.rate() / step.correction(beta1);
    const Variable correction = rsqrt(step.correction(beta2));
    step.update([&](const Slot& slot) {
      const Variable first = slot.average("m", beta1, slot.gradient);
      const Variable last = slot.state("s");
      const Variable spread = slot.set(last, beta2 * last + (1 - beta2) * square(slot.gradient - first) + epsilon);
      return slot.value - slot.narrow(size) * first / (sqrt(spread) * slot.narrow(correction) + epsilon);
    });
  });
}

Updates AdaGrad::apply(const Variables& parameters, const Variables& gradients) const {
  check_setting("initial_sum", initial_sum);
  check_setting("epsilon", epsilon);
  return update_parameters("adagrad", parameters, gradients, lr, weight_decay, [&](Step& step) {
    step.update([&](const Slot& slot) {
      const Variable last = slot.state("sum", initial_sum);
      const Variable total = slot.set(last, last + square(slot.gradient));
      return slot.value - slot.narrow(step.rate()) * slot.gradient / (sqrt(total) + epsilon);
    });
  });
}

Updates AdaDelta::apply(const Variables& parameters, const Variables& gradients) const {
  check_fraction("rho", rho);
  check_setting("epsilon", epsilon);
  return update_parameters("adadelta", parameters, gradients, lr, weight_decay, [&](Step& step) {
    step.update([&](const Slot& slot) {
      const Variable second = slot.average("v", rho, square(slot.gradient));
      const Variable steps = slot.state("u");
      const Variable change = sqrt((steps + epsilon) / (second + epsilon)) * slot.gradient;
      slot.set(steps, rho * steps + (1 - rho) * square(change));
      return slot.value - slot.narrow(step.rate()) * change;
    });
  });
}

Updates RMSProp::apply(const Variables& parameters, const Variables& gradients) const {
  check_fraction("alpha", alpha);
  check_setting("epsilon", epsilon);
  check_setting("momentum", momentum);
  return update_parameters("rmsprop", parameters, gradients, lr, weight_decay, [&](Step& step) {
    step.update([&](const Slot& slot) {
      Variable second = slot.average("v", alpha, square(slot.gradient));
      // Rounding can take the variance of a steady gradient below zero.
      if (centered) second = maximum(second - square(slot.average("m", alpha, slot.gradient)), 0);
      Variable direction = slot.gradient / (sqrt(second) + epsilon);
      if (momentum != 0) {
        const Variable velocity = slot.state("velocity");
        direction = slot.set(velocity, momentum * velocity + direction);
      }
      return slot.value - slot.narrow(step.rate()) * direction;
    });
  });
}

DODIFF_DEFINE_MINIMIZE(AdaMax)
DODIFF_DEFINE_MINIMIZE(Nadam)
DODIFF_DEFINE_MINIMIZE(AMSGrad)
DODIFF_DEFINE_MINIMIZE(AdaBelief)
DODIFF_DEFINE_MINIMIZE(AdaGrad)
DODIFF_DEFINE_MINIMIZE(AdaDelta)
DODIFF_DEFINE_MINIMIZE(RMSProp)

}  // namespace dodiff
