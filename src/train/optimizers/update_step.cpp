#include "train/optimizers/update_step.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "graph/builder.hpp"
#include "solvers/support/checks.hpp"
#include "train/optimizers/master_weights.hpp"
#include "train/optimizers/optimizer_call.hpp"

namespace dodiff::train {

struct Step::Call {
  const Variables& parameters;
  const Variables& gradients;
  const Rate& lr;
  double weight_decay;
  OptimizerState state;
  Updates updates{};
};

Variable Slot::state(const std::string& role, double initial) const {
  return step->call_.state.own(step->group_, parameter, role,
                               [&] { return Tensor::full(value.dtype(), parameter.shape().sizes(), initial); });
}

Variable Slot::set(const Variable& target, const Variable& next) const {
  step->call_.updates.push_back({.target = target, .value = next});
  return next;
}

Variable Slot::average(const std::string& role, double decay, const Variable& x) const {
  const Variable last = state(role);
  return set(last, decay * last + (1 - decay) * x);
}

Variable Slot::narrow(const Variable& scalar) const { return cast(scalar, value.dtype()); }

Step::Step(Call& call, const OptimizerState::Group& group)
    : call_(call), group_(group), graph_(call.parameters[0].graph()) {
  rate_ = call.lr.at(call.lr.is_schedule() ? number() - 1 : graph_.constant(Tensor::scalar(0.0)));
}

void Step::update_shared(const Variable& target, const Variable& next) {
  if (std::ranges::any_of(call_.updates, [&](const Update& update) { return update.target.is_same(target); })) return;
  call_.updates.push_back({.target = target, .value = cast(next, target.dtype())});
}

const Variable& Step::number() {
  if (number_.defined()) return number_;
  const Variable steps = call_.state.shared(group_, "step", Tensor::scalar<std::int64_t>(0));
  Variable total = steps + 1;
  update_shared(steps, total);
  for (const Variable& other : call_.state.shared_elsewhere(group_, "step")) total += other;
  return number_ = cast(total, float64);
}

Variable Step::correction(double decay) {
  return decay == 0 ? graph_.constant(Tensor::scalar(1.0)) : -expm1(number() * std::log(decay));
}

Variable Step::product(const std::string& role, const Variable& factor) {
  const Variable last = call_.state.shared(group_, role, Tensor::scalar(1.0));
  Variable total = cast(last, float64) * factor;
  update_shared(last, total);
  for (const Variable& other : call_.state.shared_elsewhere(group_, role)) total *= cast(other, float64);
  return total;
}

void Step::update(const std::function<Variable(const Slot&)>& rule) {
  const Variable kept = call_.weight_decay == 0 ? Variable() : 1 - rate_ * call_.weight_decay;
  for (const std::size_t index : group_.members) {
    const Variable& parameter = call_.parameters[index];
    const Master master = is_half(parameter.dtype()) ? master_of(parameter, call_.state, group_)
                                                     : Master{.state = {}, .value = parameter};
    Slot slot{.parameter = parameter,
              .value = master.value,
              .gradient = working_gradient(parameter, call_.gradients[index]),
              .step = this};
    if (kept.defined()) slot.value *= slot.narrow(kept);
    const Variable next = rule(slot);
    if (master.state.defined()) slot.set(master.state, next);
    slot.set(parameter, cast(next, parameter.dtype()));
  }
}

Updates update_parameters(const std::string& kind, const Variables& parameters, const Variables& gradients,
                          const Rate& lr, double weight_decay, const std::function<void(Step&)>& rule) {
  solvers::check_gradients_fit(parameters, gradients);
  check_setting("weight_decay", weight_decay);
  Variables trained = parameters;
  Variables present = gradients;
  drop_absent_gradients(trained, present);
  const Graph graph = trained[0].graph();
  return optimizer_call(graph, [&] {
    Transaction transaction(Access::data(graph));
    Step::Call call{trained, present, lr, weight_decay, OptimizerState(kind, trained)};
    for (const OptimizerState::Group& group : call.state.groups()) {
      const NameScope scope(graph, group.scope);
      Step step(call, group);
      rule(step);
    }
    call.state.mark_members();
    Variables values;
    for (const Update& update : call.updates) values.push_back(update.value);
    transaction.keep(values);
    return std::move(call.updates);
  });
}

}  // namespace dodiff::train
