#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/literals.hpp"
#include "ops/control/implicit.hpp"
#include "ops/control/solver_support.hpp"
#include "ops/control/subgraph_rules.hpp"

// What the solvers that add nodes to a graph share.
namespace dodiff::solvers {

using ops::TensorFunction;

// Whether a failure is an error, or only a status.
enum class Failure : std::uint8_t { throws, is_reported };

// Runs `build` as one change to the graph, and puts `name` in front of its errors. It fills in `converged`, or
// keeps only the value if a failure throws.
Solution<Variables> add_solver(std::string_view name, const Variables& unknowns, Failure failure, SourceLocation where,
                               const std::function<Solution<Variables>()>& build);
// Calls `solve` with a scalar constant for each number among the unknowns. If neither they nor `others` have a graph,
// the constants take the graph and the type of what `function` computes from the numbers.
Solution<Variables> with_typed_unknowns(std::string_view name, const Variables& unknowns, const Variables& others,
                                        const GraphFunction& function,
                                        const std::function<Solution<Variables>(const Variables& typed)>& solve);
Solution<Variables> solution_of(Variables values, const Variable& status, const Variable& iterations);
Solution<Variable> only_value(const Solution<Variables>& solution);

// Calls `function` once, on arguments like these. The result adds a copy of its nodes each time that it is called, and
// all copies make the same random draws.
GraphFunction traced(const GraphFunction& function, const Variables& like);
// The same for a function that must keep the type and shape of its argument. `what` names it in the error.
TensorFunction traced(std::string_view what, const TensorFunction& function, const Variable& like);

// The option's value, which must be finite and not negative, or the default.
double setting_or(std::string_view name, std::optional<double> option, double by_default);
// The option's value, which must be at least 1, or the default.
std::int64_t count_or(std::string_view name, std::optional<std::int64_t> option, std::int64_t by_default);

// An int64 scalar in the graph of `like`.
Variable counter(const Variable& like, std::int64_t value);
// The largest magnitude, which is 0 for no elements.
Variable largest_magnitude(const Variable& x);

// The solution z of a derivative's linear system with the right-hand side b. It is zero where `is_zero` says that b is,
// and otherwise NaN or an error unless it `is_valid`.
Variable checked_derivative(const Variable& z, const Variable& is_zero, const Variable& is_valid, Failure failure,
                            const std::string& complaint);

}  // namespace dodiff::solvers
