// What is done to gradients before an optimiser sees them.
#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/optimizers.hpp"
#include "solvers/support/checks.hpp"
#include "train/optimizers/accumulation.hpp"
#include "train/optimizers/master_weights.hpp"
#include "train/optimizers/optimizer_call.hpp"
#include "train/optimizers/rule_support.hpp"

namespace dodiff {
namespace {

void check_recipe(const Recipe& recipe, const Graph& graph) {
  check_count("accumulate", recipe.accumulate);
  if (!(recipe.clip_value > 0)) fail("clip_value must be above 0, but is {}", recipe.clip_value);
  if (!(recipe.clip_norm > 0)) fail("clip_norm must be above 0, but is {}", recipe.clip_norm);
  Variables listed = recipe.frozen;
  for (const ParameterGroup& group : recipe.groups) {
    if (group.parameters.empty()) fail("a group has no parameters");
    listed.insert(listed.end(), group.parameters.begin(), group.parameters.end());
  }
  if (listed.empty()) return;
  solvers::check_parameters(listed);
  if (listed[0].graph() != graph) fail("{} belongs to another graph", listed[0]);
}

void clip_by_norm(double limit, Variables& gradients) {
  Variables norms;
  for (const Variable& gradient : gradients) norms.push_back(cast(norm2(gradient), float64));
  const Variable scale = limit / maximum(norm2(stack(norms)), limit);
  for (Variable& gradient : gradients) gradient *= cast(scale, gradient.dtype());
}

Variable with_penalties(const Variable& parameter, Variable gradient, double l1, double l2) {
  check_setting("l1", l1);
  check_setting("l2", l2);
  if (l1 != 0) gradient += l1 * sign(cast(parameter, gradient.dtype()));
  if (l2 != 0) gradient += l2 * cast(parameter, gradient.dtype());
  return gradient;
}

Updates apply_by_group(const Recipe& recipe, const Variables& parameters, const Variables& gradients) {
  std::vector<ParameterGroup> groups = recipe.groups;
  ParameterGroup rest{.parameters = parameters};
  for (const ParameterGroup& group : groups) {
    std::erase_if(rest.parameters, [&](const Variable& parameter) { return contains(group.parameters, parameter); });
  }
  groups.insert(groups.begin(), rest);

  Updates updates;
  for (const ParameterGroup& group : groups) {
    Variables members;
    Variables penalised;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (!contains(group.parameters, parameters[index])) continue;
      members.push_back(parameters[index]);
      penalised.push_back(with_penalties(parameters[index], gradients[index], group.l1.value_or(recipe.l1),
                                         group.l2.value_or(recipe.l2)));
    }
    if (members.empty()) continue;
    const Updates own = group.optimizer.value_or(recipe.optimizer).apply(members, penalised);
    updates.insert(updates.end(), own.begin(), own.end());
  }
  return updates;
}

Updates apply_recipe(const Recipe& recipe, const Variables& parameters, Variables gradients) {
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    gradients[index] = train::working_gradient(parameters[index], gradients[index]);
  }
  Updates updates;
  const Variable due = recipe.accumulate > 1
                           ? train::accumulate_gradients(recipe.accumulate, parameters, gradients, updates)
                           : Variable();
  if (std::isfinite(recipe.clip_value)) {
    for (Variable& gradient : gradients) gradient = clip(gradient, -recipe.clip_value, recipe.clip_value);
  }
  if (std::isfinite(recipe.clip_norm)) clip_by_norm(recipe.clip_norm, gradients);
  for (const auto& [target, value] : apply_by_group(recipe, parameters, gradients)) {
    updates.push_back({.target = target, .value = due.defined() ? where(due, value, target) : value});
  }
  return updates;
}

}  // namespace

Updates Recipe::apply(const Variables& parameters, const Variables& gradients) const {
  solvers::check_gradients_fit(parameters, gradients);
  const Graph graph = parameters[0].graph();
  check_recipe(*this, graph);
  Variables trained;
  Variables present;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (contains(frozen, parameters[index])) continue;
    trained.push_back(parameters[index]);
    present.push_back(gradients[index]);
  }
  if (trained.empty()) fail("every parameter is frozen");
  train::drop_absent_gradients(trained, present);
  return train::optimizer_call(graph, [&] { return apply_recipe(*this, trained, present); }, frozen);
}

DODIFF_DEFINE_MINIMIZE(Recipe)

}  // namespace dodiff
