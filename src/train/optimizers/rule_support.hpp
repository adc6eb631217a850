#pragma once

#include <string_view>

#include "base/message.hpp"
#include "dodiff/optimizers.hpp"
#include "solvers/support/checks.hpp"

// What the update rules share.
namespace dodiff::train {

inline void check_decay(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) fail("{} must be at least 0 and below 1, but is {}", name, value);
}

template <class Rule>
void check_moments(const Rule& rule) {
  check_decay("beta1", rule.beta1);
  check_decay("beta2", rule.beta2);
  solvers::check_setting("epsilon", rule.epsilon);
}

}  // namespace dodiff::train

// Optimisers are aggregates, which designated initialisers can fill only if they have no base to hold this.
#define DODIFF_DEFINE_MINIMIZE(Rule)                                                \
  Updates Rule::minimize(const Variable& loss, const Variables& parameters) const { \
    return Optimizer(*this).minimize(loss, parameters);                             \
  }
