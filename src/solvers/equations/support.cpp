#include "solvers/equations/support.hpp"

#include <limits>

#include "graph/builder.hpp"
#include "ops/support/arguments.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff::solvers {

Solution<Variables> add_solver(std::string_view name, const Variables& unknowns, Failure failure, SourceLocation where,
                               const std::function<Solution<Variables>()>& build) {
  try {
    if (unknowns.empty()) fail("at least one variable to solve for is needed");
    for (const Variable& x : unknowns) {
      if (x.dtype() != float32 && x.dtype() != float64) fail("{} must be float32 or float64; cast it", x);
    }
    GraphData& graph = Access::graph_of(unknowns.front());
    note_location(graph, where);
    Transaction transaction(graph);
    Solution<Variables> solution = build();
    if (failure == Failure::throws) {
      // Results that nothing reads would count as the graph's outputs.
      transaction.keep(solution.value);
      return solution;
    }
    solution.converged = ops::has_succeeded(solution.status);
    transaction.keep(ops::chained(solution.value, {solution.converged, solution.iterations}));
    return solution;
  } catch (const Error&) {
    rethrow_within(name);
  }
}

Solution<Variables> with_typed_unknowns(std::string_view name, const Variables& unknowns, const Variables& others,
                                        const GraphFunction& function,
                                        const std::function<Solution<Variables>(const Variables& typed)>& solve) {
  const Variables given = ops::chained(unknowns, others);
  std::optional<DType> dtype = floating_type_behind(given);
  const Variable* known = first_in_graph(given);
  const std::optional<Graph> graph = known != nullptr ? known->graph() : graph_used_by([&] {
    Variables results = function(unknowns);
    dtype = floating_type_behind(results);
    return results;
  });
  if (!graph) fail("{}: it is given only numbers, so it has no graph; make one a constant with Graph::constant", name);
  GraphData& data = Access::data(*graph);
  Transaction transaction(data);
  const TensorType type{.dtype = dtype ? *dtype : floating_type_near(data, {})};
  Variables typed = unknowns;
  for (Variable& x : typed) {
    if (const std::optional<Scalar> number = number_in(x)) x = constant_of(data, type, *number);
  }
  Solution<Variables> solution = solve(typed);
  transaction.commit();
  return solution;
}

Solution<Variables> solution_of(Variables values, const Variable& status, const Variable& iterations) {
  return {.value = std::move(values), .converged = {}, .status = status, .iterations = iterations};
}

Solution<Variable> only_value(const Solution<Variables>& solution) {
  return {.value = solution.value.front(),
          .converged = solution.converged,
          .status = solution.status,
          .iterations = solution.iterations};
}

GraphFunction traced(const GraphFunction& function, const Variables& like) {
  const Graph graph = like.front().graph();
  return [graph, closure = trace_subgraph(graph, ops::types_of(like), function)](const Variables& arguments) {
    return closure.subgraph(graph, ops::chained(arguments, closure.captures));
  };
}

TensorFunction traced(std::string_view what, const TensorFunction& function, const Variable& like) {
  const auto checked = [&](const Variables& x) {
    const Variable result = function(x.front());
    if (ops::provably_different(result.type(), like.type())) {
      fail("{} must give {}, as it is given, but gives {}", what, like.type(), result.type());
    }
    return Variables{result};
  };
  return [copy = traced(checked, {like})](const Variable& x) { return copy({x}).front(); };
}

double setting_or(std::string_view name, std::optional<double> option, double by_default) {
  if (option) check_setting(name, *option);
  return option.value_or(by_default);
}

std::int64_t count_or(std::string_view name, std::optional<std::int64_t> option, std::int64_t by_default) {
  if (option) check_count(name, *option);
  return option.value_or(by_default);
}

Variable counter(const Variable& like, std::int64_t value) { return like.graph().constant(Tensor::scalar(value)); }

Variable largest_magnitude(const Variable& x) { return maximum(max(abs(x)), 0); }

Variable checked_derivative(const Variable& z, const Variable& is_zero, const Variable& is_valid, Failure failure,
                            const std::string& complaint) {
  Variable result = where(is_zero, 0, where(is_valid, z, std::numeric_limits<double>::quiet_NaN()));
  if (failure == Failure::is_reported) return result;
  return ops::ensured(result, logical_or(is_zero, is_valid), complaint, ErrorKind::numerical);
}

}  // namespace dodiff::solvers
