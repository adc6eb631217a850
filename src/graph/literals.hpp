#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "graph/builder.hpp"
#include "graph/numbers.hpp"

// Giving literals a graph and a type. Each use adds a new constant, so a literal itself never changes.
namespace dodiff {

bool has_literals(const Variables& variables);
// Literals and undefined variables, which count as 0.
bool has_numbers(const Variables& variables);
// The first that belongs to a graph, or null.
const Variable* first_in_graph(const Variables& variables);
// The graph of the first variable that has one. If none has, it throws the error that the first one's use gives.
GraphData& graph_among(const Variables& variables, const Variables& others = {});

// The floating-point type of the first of these variables that has one, or else of what one of them is computed from.
std::optional<DType> floating_type_behind(const Variables& variables);
// The same, or else the type of the graph's first floating-point variable, or else float64.
DType floating_type_near(GraphData& graph, const Variables& variables);

// A constant of the innermost open graph, filled with the number. Throws if the type cannot take it.
Variable constant_of(GraphData& graph, const TensorType& type, Scalar number);
// `variable`, or if it is a number, a constant with the graph, type and shape of `like`.
Variable filled_like(const Variable& variable, const Variable& like);
// The variables, with a scalar constant for each literal. Its type is the floating-point type near them and `others`.
Variables with_constants(GraphData& graph, Variables variables, const Variables& others = {});

// What `build` gives for with_constants(). If it throws, the constants are removed again.
template <class Build>
auto using_constants(const Variables& variables, const Variables& others, const Build& build) {
  GraphData& graph = graph_among(variables, others);
  Transaction transaction(graph);
  auto result = build(with_constants(graph, variables, others));
  transaction.commit();
  return result;
}

// The value of a scalar that is computed from constants alone, as a literal. `function` is for the message.
Variable as_literal(std::string_view function, const Variable& computed);

// add_node and apply_op for inputs that include numbers. Each number takes the first type that the op accepts: that of
// another input, then int64, then bool.
Variables add_node_with_numbers(const Graph& graph, std::string_view op, const Variables& inputs,
                                const Attributes& attributes);
Variable apply_op_to_numbers(std::string_view op, const Variables& inputs, const Attributes& attributes,
                             SourceLocation where);

// The graph that a user's lambda reads or returns, if any. The nodes that it adds are removed again.
std::optional<Graph> graph_used_by(const std::function<Variables()>& lambda);
// Tells a running graph_used_by of this thread about a graph that the user's code has named.
void note_use(GraphData& graph);

}  // namespace dodiff
