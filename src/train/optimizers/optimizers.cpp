// The usual update rules. Each is elementwise, so the compiler makes one pass of it.
#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "train/optimizers/rule_support.hpp"
#include "train/optimizers/update_step.hpp"

namespace dodiff {

using train::check_moments;
using train::Slot;
using train::Step;
using train::update_parameters;

Updates SGD::apply(const Variables& parameters, const Variables& gradients) const {
  check_setting("momentum", momentum);
  if (nesterov && momentum == 0) fail("nesterov needs a momentum");
  return update_parameters("sgd", parameters, gradients, lr, weight_decay, [&](Step& step) {
    step.update([&](const Slot& slot) {
      Variable direction = slot.gradient;
      if (momentum != 0) {
        const Variable velocity = slot.state("velocity");
        const Variable next = slot.set(velocity, momentum * velocity + direction);
        direction = nesterov ? direction + momentum * next : next;
      }
      return slot.value - slot.narrow(step.rate()) * direction;
    });
  });
}

Updates Adam::apply(const Variables& parameters, const Variables& gradients) const {
  check_moments(*this);
  return update_parameters("adam", parameters, gradients, lr, weight_decay, [&](Step& step) {
    const Variable size = step.rate() / step.correction(beta1);
    const Variable correction = rsqrt(step.correction(beta2));
    step.update([&](const Slot& slot) {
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
  });
}

Updates AdamW::apply(const Variables& parameters, const Variables& gradients) const {
  const Adam adam{.lr = lr, .beta1 = beta1, .beta2 = beta2, .epsilon = epsilon, .weight_decay = weight_decay};
  return adam.apply(parameters, gradients);
}

DODIFF_DEFINE_MINIMIZE(SGD)
DODIFF_DEFINE_MINIMIZE(Adam)
DODIFF_DEFINE_MINIMIZE(AdamW)

}  // namespace dodiff
