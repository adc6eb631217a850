#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "transforms/region.hpp"

// Reverse mode, on which every other derivative is built. No variable stands for a gradient that is zero. Callers
// sweep away the nodes that they do not need.
namespace dodiff {

// The gradients of `xs` under `cotangents` at `ys`. With `since`, only the nodes added from there on are
// differentiated, the xs are independent, and one that is listed twice has its gradient in the first place.
Gradients backpropagate(const Variables& ys, const Variables& xs, const Variables& cotangents,
                        std::optional<Place> since = {});

// Applies one node's rule: `at_outputs` has a gradient for each output, and the result one for each wanted operand.
Gradients differentiate_node(Place node, const Gradients& at_outputs, const std::vector<bool>& wanted);

// total + term, either of which may be no variable. Half types are summed in float32.
Variable accumulated(const Variable& total, const Variable& term);

// Throws, in the name of `function`, unless the variables are floating and can be read from `graph`.
void require_differentiable(std::string_view function, GraphData& graph, const Variables& variables);

// `direction`, a tangent or cotangent of `variable`, broadcast to its shape. No variable means ones.
Variable direction_for(std::string_view function, const Variable& variable, const Variable& direction);

// Derivatives as a user gets them: zeros are written out, and each is a variable of its own, added from `since` on,
// so that naming it renames nothing else.
Variables as_results(Gradients derivatives, const Variables& like, Place since);

}  // namespace dodiff
