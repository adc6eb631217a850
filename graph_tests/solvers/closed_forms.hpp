#pragma once

#include <cmath>
#include <vector>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

inline Variable number(const Graph& graph, double value) { return graph.parameter("", Tensor::scalar(value)); }
inline Variable numbers(const Graph& graph, const std::vector<double>& values) {
  return graph.parameter("", reals(values));
}

// The results of a plan.
Tensors computed(const Variables& outputs);
// The codes of these statuses, as a vector.
Tensor statuses(const std::vector<SolverStatus>& all);

// Compares y with a closed form: the values, the gradients up to `order` in fixed directions, and a jvp.
void check_derivatives(const Variable& y, const Variable& exact, const Variables& xs, int order, double tolerance);
// Checks that y and its gradient keep their bits in a graph file, and that the loaded graph can be differentiated.
void check_saved(const Variable& y, const Variable& x);

}  // namespace dodiff::testing
