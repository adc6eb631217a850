#pragma once

#include "dodiff/optimizers.hpp"
#include "solvers/support/checks.hpp"

// What the update rules share.
namespace dodiff::train {

template <class Rule>
void check_moments(const Rule& rule) {
  check_fraction("beta1", rule.beta1);
  check_fraction("beta2", rule.beta2);
  check_setting("epsilon", rule.epsilon);
}

}  // namespace dodiff::train

// Optimisers are aggregates, which designated initialisers can fill only if they have no base to hold this.
#define DODIFF_DEFINE_MINIMIZE(Rule)                                                \
  Updates Rule::minimize(const Variable& loss, const Variables& parameters) const { \
    return Optimizer(*this).minimize(loss, parameters);                             \
  }
