#pragma once

#include "base/settings.hpp"
#include "dodiff/graph.hpp"

// What optimisers, schedules and solvers ask of their arguments.
namespace dodiff::solvers {

// `chosen`, checked, or if that is empty every floating parameter that the losses depend on.
Variables trained_parameters(const Variables& losses, const Variables& chosen);

void check_parameters(const Variables& parameters);
// Checks the parameters too.
void check_gradients_fit(const Variables& parameters, const Variables& gradients);
// Floating, with one element.
void check_loss(const Variable& loss);

// The machine epsilon of the type in which ops on `dtype` compute.
double epsilon_of(DType dtype);

}  // namespace dodiff::solvers
