#include <cmath>

#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "ops/control/implicit.hpp"
#include "ops/control/ode_steps.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

// The x with y exp(x) = z, where the inputs are y and z.
OpCase implicit_case() {
  const auto reference = [](const Tensors& in) -> Tensors {
    return {tabulate(in[1].shape(), [&](const Sizes& i) { return std::log(at(in[1], i) / at(in[0], i)); })};
  };
  const auto build = [](const Variables& in) {
    const Variable root = log(in[1] / in[0]);
    const auto residual = [&](const Variable& x) { return (in[0] * exp(x)) - in[1]; };
    const auto solve = [&](const Variable& b) { return b / in[1]; };
    return Variables{ops::implicit_solution(root, {.residual = residual, .solve = solve, .solve_transposed = solve})};
  };
  return {.op = "implicit_solution",
          .inputs = {reals({3}, 0.5, 2), reals({2, 3}, 0.5, 2)},
          .reference = reference,
          .build = build};
}

// Solves y' = k y by its exact step, so that the result does not depend on the sizes. The inputs are y and k.
Variable grown(const Variables& in) {
  const Graph graph = in[0].graph();
  const auto step = [&](const Variable& /*position*/, const Variable& size, const Variables& y) {
    const Variable rate = cast(size, y[0].dtype()) * in[1];
    return Variables{y[0] * exp(rate), y[0] * square(rate)};
  };
  const ops::Stepper stepper{.first_size = full(graph, float64, {}, 1),
                             .largest_size = full(graph, float64, {}, 1),
                             .limit = full(graph, int64, {}, 100),
                             .states = {in[0]},
                             .tolerances = {.relative = 0.25, .absolute = 0.25}};
  return ops::ode_steps(step, stepper, {}).states.front();
}

OpCases solver_cases() {
  const auto growth = [](const Tensors& in) -> Tensors {
    return {tabulate(in[0].shape(), [&](const Sizes& i) { return at(in[0], i) * std::exp(at(in[1], i)); })};
  };
  const auto slope = [](const Tensors& in) -> Tensors {
    return {tabulate(in[0].shape(), [&](const Sizes& i) { return std::exp(at(in[1], i)); })};
  };
  return {
      implicit_case(),
      {.op = "ode_steps",
       .inputs = {reals({2, 3}), reals({3}, -1, 1)},
       .reference = growth,
       .build = [](const Variables& in) { return Variables{grown(in)}; }},
      {.op = "ode_steps_bp",
       .inputs = {reals({2, 3}), reals({3}, -1, 1)},
       .reference = slope,
       .build = [](const Variables& in) { return Variables{grad(grown(in), in[0])}; },
       .order = 1},
  };
}

const OpRows kRows("solvers", solver_cases);

}  // namespace
}  // namespace dodiff::testing
