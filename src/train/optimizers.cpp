// The update rules. Each is elementwise, so the compiler makes one pass of it.
#include "dodiff/optimizers.hpp"

#include <cmath>

#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "graph/builder.hpp"
#include "train/checks.hpp"

namespace dodiff {
namespace {

using train::check_setting;

void check_decay(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) fail("{} must be at least 0 and below 1, but is {}", name, value);
}

// One parameter's part of an update. Its variables have the working type.
struct Slot {
  Variable parameter;
  Variable value;  // after weight decay
  Variable gradient;
  Updates* updates;

  Variable state(std::string_view role, double initial = 0) const {
    return parameter.graph().state(message("{}/{}", parameter.name(), role),
                                   Tensor::full(value.dtype(), parameter.shape().sizes(), initial));
  }
  Variable set(const Variable& target, const Variable& next) const {
    updates->push_back({.target = target, .value = next});
    return next;
  }
  // The next value of a new moving average of x.
  Variable average(std::string_view role, double decay, const Variable& x) const {
    const Variable last = state(role);
    return set(last, decay * last + (1 - decay) * x);
  }
  Variable narrow(const Variable& scalar) const { return cast(scalar, value.dtype()); }
};

// What all rules share: checks, the rate, the count of steps and weight decay. Scalars are float64. Unless `finish`
// returns, the graph is left as it was.
class Step {
 public:
  Step(const std::string& name, const Variables& parameters, const Variables& gradients, const Rate& lr,
       double weight_decay)
      : parameters_(parameters),
        gradients_(gradients),
        graph_((train::check_gradients_fit(parameters, gradients), parameters[0].graph())),
        transaction_(Access::data(graph_)),
        scope_(graph_, train::unused_scope(graph_, name)),
        weight_decay_(weight_decay) {
    check_setting("weight_decay", weight_decay);
    rate_ = lr.at(lr.is_schedule() ? number() - 1 : graph_.constant(Tensor::scalar(0.0)));
  }

  const Variable& rate() const { return rate_; }

  // Counts from 1.
  const Variable& number() {
    if (number_.defined()) return number_;
    const Variable steps = graph_.state("step", Tensor::scalar<std::int64_t>(0));
    updates_.push_back({.target = steps, .value = steps + 1});
    return number_ = cast(updates_.back().value, float64);
  }

  // 1 - decay^number, without cancellation.
  Variable correction(double decay) {
    return decay == 0 ? graph_.constant(Tensor::scalar(1.0)) : -expm1(number() * std::log(decay));
  }

  // The product of `factor` over all steps so far, this one included.
  Variable product(std::string_view name, const Variable& factor) {
    const Variable last = graph_.state(name, Tensor::scalar(1.0));
    updates_.push_back({.target = last, .value = last * factor});
    return updates_.back().value;
  }

  // `rule` gives a parameter's next value.
  Updates finish(const std::function<Variable(const Slot&)>& rule) {
    const Variable kept = weight_decay_ == 0 ? Variable() : 1 - rate_ * weight_decay_;
    for (std::size_t index = 0; index < parameters_.size(); ++index) {
      const Variable& parameter = parameters_[index];
      Slot slot{.parameter = parameter,
                .value = cast(parameter, train::working_type(parameter)),
                .gradient = train::working_gradient(parameter, gradients_[index]),
                .updates = &updates_};
      if (kept.defined()) slot.value *= slot.narrow(kept);
      slot.set(parameter, cast(rule(slot), parameter.dtype()));
    }
    Variables values;
    for (const Update& update : updates_) values.push_back(update.value);
    transaction_.keep(values);
    return std::move(updates_);
  }

 private:
  const Variables& parameters_;
  const Variables& gradients_;
  Graph graph_;
  Transaction transaction_;
  NameScope scope_;
  double weight_decay_;
  Updates updates_;
  Variable number_;
  Variable rate_;
};

template <class Rule>
void check_moments(const Rule& rule) {
  check_decay("beta1", rule.beta1);
  check_decay("beta2", rule.beta2);
  check_setting("epsilon", rule.epsilon);
}

}  // namespace

Updates SGD::apply(const Variables& parameters, const Variables& gradients) const {
  check_setting("momentum", momentum);
  if (nesterov && momentum == 0) fail("nesterov needs a momentum");
  Step step("sgd", parameters, gradients, lr, weight_decay);
  return step.finish([&](const Slot& slot) {
    Variable direction = slot.gradient;
    if (momentum != 0) {
      const Variable velocity = slot.state("velocity");
      const Variable next = slot.set(velocity, momentum * velocity + direction);
      direction = nesterov ? direction + momentum * next : next;
    }
    return slot.value - slot.narrow(step.rate()) * direction;
  });
}

Updates Adam::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  Step step("adam", parameters, gradients, lr, weight_decay);
  const Variable size = step.rate() / step.correction(beta1);
  const Variable correction = rsqrt(step.correction(beta2));
  return step.finish([&](const Slot& slot) {
    const Variable first = slot.state("m");
    const Variable second = slot.state("v");
    const Variables next =
        add_node(first.graph(), "adam_update",
                 {slot.value, first, second, slot.gradient, slot.narrow(size), slot.narrow(correction)},
                 {{"beta1", beta1}, {"beta2", beta2}, {"epsilon", epsilon}});
    slot.set(first, next[1]);
    slot.set(second, next[2]);
    return next[0];
  });
}

Updates AdamW::apply(const Variables& parameters, const Variables& gradients) const {
  const Adam adam{.lr = lr, .beta1 = beta1, .beta2 = beta2, .epsilon = epsilon, .weight_decay = weight_decay};
  return adam.apply(parameters, gradients);
}

Updates AdaMax::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  Step step("adamax", parameters, gradients, lr, weight_decay);
  const Variable size = step.rate() / step.correction(beta1);
  return step.finish([&](const Slot& slot) {
    const Variable first = slot.average("m", beta1, slot.gradient);
    const Variable peak = slot.state("peak");
    return slot.value - slot.narrow(size) * first / slot.set(peak, maximum(beta2 * peak, abs(slot.gradient) + epsilon));
  });
}

Updates Nadam::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  check_setting("momentum_decay", momentum_decay);
  Step step("nadam", parameters, gradients, lr, weight_decay);
  const auto momentum_at = [&](const Variable& t) { return beta1 * (1 - 0.5 * pow(0.96, t * momentum_decay)); };
  const Variable now = momentum_at(step.number());
  const Variable next = momentum_at(step.number() + 1);
  const Variable product = step.product("momentum_product", now);
  const Variable of_gradient = step.rate() * (1 - now) / (1 - product);
  const Variable of_moment = step.rate() * next / (1 - product * next);
  const Variable correction = rsqrt(step.correction(beta2));
  return step.finish([&](const Slot& slot) {
    const Variable first = slot.average("m", beta1, slot.gradient);
    const Variable second = slot.average("v", beta2, square(slot.gradient));
    const Variable ahead = slot.narrow(of_gradient) * slot.gradient + slot.narrow(of_moment) * first;
    return slot.value - ahead / (sqrt(second) * slot.narrow(correction) + epsilon);
  });
}

Updates AMSGrad::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  Step step("amsgrad", parameters, gradients, lr, weight_decay);
  const Variable size = step.rate() / step.correction(beta1);
  const Variable correction = rsqrt(step.correction(beta2));
  return step.finish([&](const Slot& slot) {
    const Variable first = slot.average("m", beta1, slot.gradient);
    const Variable peak = slot.state("peak");
    const Variable second = slot.set(peak, maximum(peak, slot.average("v", beta2, square(slot.gradient))));
    return slot.value - slot.narrow(size) * first / (sqrt(second) * slot.narrow(correction) + epsilon);
  });
}

Updates AdaBelief::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  Step step("adabelief", parameters, gradients, lr, weight_decay);
  const Variable size = step.rate() / step.correction(beta1);
  const Variable correction = rsqrt(step.correction(beta2));
  return step.finish([&](const Slot& slot) {
    const Variable first = slot.average("m", beta1, slot.gradient);
    const Variable last = slot.state("s");
    const Variable spread = slot.set(last, beta2 * last + (1 - beta2) * square(slot.gradient - first) + epsilon);
    return slot.value - slot.narrow(size) * first / (sqrt(spread) * slot.narrow(correction) + epsilon);
  });
}

Updates AdaGrad::apply(const Variables& parameters, const Variables& gradients) const {
  check_setting("initial_sum", initial_sum);
  check_setting("epsilon", epsilon);
  Step step("adagrad", parameters, gradients, lr, weight_decay);
  return step.finish([&](const Slot& slot) {
    const Variable last = slot.state("sum", initial_sum);
    const Variable total = slot.set(last, last + square(slot.gradient));
    return slot.value - slot.narrow(step.rate()) * slot.gradient / (sqrt(total) + epsilon);
  });
}

Updates AdaDelta::apply(const Variables& parameters, const Variables& gradients) const {
  check_decay("rho", rho);
  check_setting("epsilon", epsilon);
  Step step("adadelta", parameters, gradients, lr, weight_decay);
  return step.finish([&](const Slot& slot) {
    const Variable second = slot.average("v", rho, square(slot.gradient));
    const Variable steps = slot.state("u");
    const Variable change = sqrt((steps + epsilon) / (second + epsilon)) * slot.gradient;
    slot.set(steps, rho * steps + (1 - rho) * square(change));
    return slot.value - slot.narrow(step.rate()) * change;
  });
}

Updates RMSProp::apply(const Variables& parameters, const Variables& gradients) const {
  check_decay("alpha", alpha);
  check_setting("epsilon", epsilon);
  check_setting("momentum", momentum);
  Step step("rmsprop", parameters, gradients, lr, weight_decay);
  return step.finish([&](const Slot& slot) {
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
}

}  // namespace dodiff
