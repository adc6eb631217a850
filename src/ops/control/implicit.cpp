#include "ops/control/implicit.hpp"

#include <array>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/inference.hpp"
#include "ops/control/subgraph_rules.hpp"

// Implicit differentiation. If F(x, p) = 0, a cotangent g of x gives p the gradient -(dF/dp)^T z, where
// (dF/dx)^T z = g. That z is an implicit solution too, so the rule holds at every order.
namespace dodiff::ops {
namespace {

constexpr std::array kEquationParts{"residual", "solve", "solve_transposed"};

// One subgraph of the node. It takes a tensor like the solution, and then some of the node's inputs.
struct EquationPart {
  Subgraph subgraph;
  std::size_t first = 0;

  std::size_t end() const { return first + input_count(subgraph) - 1; }
  template <class T>
  std::vector<T> captures(const std::vector<T>& inputs) const {
    return range_of(inputs, first, end() - first);
  }
};

std::array<EquationPart, 3> equation_parts(const OpContext& op) {
  std::array<EquationPart, 3> parts;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = {.subgraph = op.attribute<Subgraph>(kEquationParts[i]), .first = i == 0 ? 1 : parts[i - 1].end()};
    if (input_count(parts[i].subgraph) == 0 || output_count(parts[i].subgraph) != 1) {
      fail("\"{}\" must take at least one input, and give one result", kEquationParts[i]);
    }
  }
  return parts;
}

TensorTypes infer_implicit(const InferContext& op) {
  require_floating(op, 0);
  const std::array parts = equation_parts(op);
  require_input_count(op, parts.back().end());
  const std::vector<Facts> inputs = input_facts(op, 0, op.input_count());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::vector<Facts> arguments = chained({Facts{.type = op.type(0)}}, parts[i].captures(inputs));
    const TensorType result = infer_subgraph(parts[i].subgraph, arguments).front().type;
    if (provably_different(result, op.type(0))) {
      fail("\"{}\" gives {}, but the solution is {}", kEquationParts[i], result, op.describe(0));
    }
  }
  return {op.type(0)};
}

Gradients differentiate_implicit(const DiffContext& op) {
  const std::array parts = equation_parts(op);
  const auto function = [&](const EquationPart& part) -> TensorFunction {
    return
        [&](const Variable& x) { return part.subgraph(op.graph(), chained({x}, part.captures(op.inputs()))).front(); };
  };
  const TensorFunction residual = function(parts[0]);
  const Variable x = op.output();
  const Variable cotangent = op.gradient();
  const auto adjoint_residual = [&](const Variable& z) {
    const Variable product = op.backpropagate({residual(x)}, {x}, {z}).front();
    return product.defined() ? product - cotangent : -cotangent;
  };
  const ImplicitEquations transposed{
      .residual = adjoint_residual, .solve = function(parts[2]), .solve_transposed = function(parts[1])};
  const Variable adjoint = implicit_solution(transposed.solve(cotangent), transposed);

  Mask wanted(parts[0].end());
  for (std::size_t i = 1; i < wanted.size(); ++i) wanted[i] = op.wants(i);
  const Variables sources = chosen(range_of(op.inputs(), 0, wanted.size()), wanted);
  return spread(op.backpropagate({residual(x)}, sources, {-adjoint}), wanted);
}

std::vector<Batched> batch_implicit(const BatchContext& op) {
  const std::array parts = equation_parts(op);
  const std::vector<Batched> inputs = as_batched(op.inputs(), batched_inputs(op));
  const auto mapped = [&](const EquationPart& part) -> TensorFunction {
    return [&](const Variable& x) {
      const std::vector<Batched> arguments = chained({Batched(x)}, part.captures(inputs));
      return map_over_batch(op, function_of(op.graph(), part.subgraph), arguments, {true}).front();
    };
  };
  return {implicit_solution(
      op.batched_input(0),
      {.residual = mapped(parts[0]), .solve = mapped(parts[1]), .solve_transposed = mapped(parts[2])})};
}

}  // namespace

Variable implicit_solution(const Variable& solution, const ImplicitEquations& equations) {
  Variables inputs{stop_gradient(solution)};
  Attributes attributes;
  for (const TensorFunction* function : {&equations.residual, &equations.solve, &equations.solve_transposed}) {
    const Closure closure = trace_subgraph(solution.graph(), {solution.type()},
                                           [&](const Variables& x) { return Variables{(*function)(x.front())}; });
    attributes.emplace(kEquationParts[attributes.size()], closure.subgraph);
    inputs = chained(std::move(inputs), closure.captures);
  }
  return apply_op("implicit_solution", inputs, attributes);
}

void add_implicit_ops(OpDefs& all) {
  all.push_back({
      .name = "implicit_solution",
      .summary = "The first input, differentiated as the solution of `residual` = 0. `solve` and `solve_transposed` "
                 "solve linear systems with the residual's Jacobian. Their other inputs follow, in that order.",
      .inputs = {1, Arity::kAny},
      .attributes = {{"residual", AttributeKind::subgraph},
                     {"solve", AttributeKind::subgraph},
                     {"solve_transposed", AttributeKind::subgraph}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_implicit,
      .doDiff = differentiate_implicit,
      .batch = batch_implicit,
      .decompose = [](const BuildContext& op) { return Variables{identity(op.input(0))}; },
  });
}

}  // namespace dodiff::ops
