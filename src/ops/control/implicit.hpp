#pragma once

#include <functional>

#include "dodiff/graph.hpp"

namespace dodiff::ops {

using TensorFunction = std::function<Variable(const Variable&)>;

// Equations that define a tensor. Each function keeps its argument's type and shape, and may capture any variable.
struct ImplicitEquations {
  // Zero at the solution.
  TensorFunction residual;
  // Given b, the z with J z = b, and that with J^T z = b, where J is the residual's Jacobian at the solution. These
  // are never differentiated.
  TensorFunction solve;
  TensorFunction solve_transposed;
};

// `solution`, whose derivatives of every order now come from the equations, however it was computed.
Variable implicit_solution(const Variable& solution, const ImplicitEquations& equations);

}  // namespace dodiff::ops
