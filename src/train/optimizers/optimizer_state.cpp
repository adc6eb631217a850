#include "train/optimizers/optimizer_state.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/scopes.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff::train {
namespace {

constexpr std::string_view kMarkRole = "counted";

// Whether it is "adam", "adam_2" and so on.
bool is_scope_of(std::string_view scope, std::string_view kind) {
  if (!scope.starts_with(kind)) return false;
  scope.remove_prefix(kind.size());
  return scope.empty() ||
         (scope.size() > 1 && scope[0] == '_' && scope.find_first_not_of("0123456789", 1) == std::string_view::npos);
}

}  // namespace

OptimizerState::OptimizerState(const std::string& kind, const Variables& parameters, Reuse reuse)
    : parameters_(parameters), graph_(parameters.at(0).graph()), prefix_(Access::data(graph_).innermost().scope) {
  find_state(kind);
  make_groups(kind, reuse);
}

void OptimizerState::find_state(const std::string& kind) {
  GraphData& graph = Access::data(graph_);
  for (Id id = graph.first_reusable_state; id < graph.variables.size(); ++id) {
    const VariableData& variable = graph.variables[id];
    if (variable.kind != VariableKind::state || !variable.name.starts_with(prefix_)) continue;
    const std::string_view name = std::string_view(variable.name).substr(prefix_.size());
    const std::size_t slash = name.find('/');
    if (slash == std::string_view::npos || !is_scope_of(name.substr(0, slash), kind)) continue;
    note_state(std::string(name.substr(0, slash)), name.substr(slash + 1), Access::variable(graph, id));
  }
}

void OptimizerState::note_state(const std::string& scope_name, std::string_view name, const Variable& state) {
  const auto [entry, is_new] = scopes_.try_emplace(scope_name);
  if (is_new) scope_names_.push_back(scope_name);
  Scope& scope = entry->second;
  const std::size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) {
    scope.shared.emplace(name, state);
    return;
  }
  scope.has_own_state = true;
  if (!graph_.contains(name.substr(0, slash))) return;
  const Variable parameter = graph_[name.substr(0, slash)];
  const std::string role(name.substr(slash + 1));
  if (!Access::data(parameter).cell) return;
  if (role != kMarkRole) {
    if (state.type() != TensorType{computing_type(parameter.dtype()), parameter.shape()}) return;
    // Where a graph has the same state twice, the later one started afresh.
    if (!own_.insert_or_assign({parameter.id(), role}, state).second) {
      for (auto& [other_name, other] : scopes_) other.members.erase(parameter.id());
    }
  }
  scope.members.insert(parameter.id());
}

void OptimizerState::make_groups(const std::string& kind, Reuse reuse) {
  std::set<Id> uncovered;
  for (const Variable& parameter : parameters_) uncovered.insert(parameter.id());
  std::map<Id, std::string> counting;
  for (const std::string& name : scope_names_) {
    const Scope& scope = scopes_.at(name);
    // A graph file of version 1 does not say whose steps a rule without state of its own has counted.
    const std::set<Id> members = scope.has_own_state ? scope.members : uncovered;
    if (reuse == Reuse::any ? !std::ranges::includes(uncovered, members) : members != uncovered) continue;
    for (const Id member : members) {
      counting.emplace(member, name);
      uncovered.erase(member);
    }
  }
  if (reuse == Reuse::same_parameters) {
    std::erase_if(own_, [&](const auto& entry) { return uncovered.contains(entry.first.first); });
  }

  const std::string fresh = uncovered.empty() ? "" : unused_scope(graph_, kind);
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Id id = parameters_[index].id();
    Group own_group{.scope = uncovered.contains(id) ? fresh : counting.at(id)};
    for (const std::string& name : scope_names_) {
      if (reuse == Reuse::any && name != own_group.scope && scopes_.at(name).members.contains(id)) {
        own_group.other_scopes.push_back(name);
      }
    }
    const auto group = std::ranges::find_if(groups_, [&](const Group& other) {
      return other.scope == own_group.scope && other.other_scopes == own_group.other_scopes;
    });
    (group == groups_.end() ? groups_.emplace_back(std::move(own_group)) : *group).members.push_back(index);
  }
}

Variable OptimizerState::add(const Group& group, const std::string& name, Tensor value) const {
  return add_stored(Access::data(graph_).outermost(), VariableKind::state, std::move(value),
                    message("{}{}/{}", prefix_, group.scope, name));
}

Variable OptimizerState::own(const Group& group, const Variable& parameter, const std::string& role,
                             const std::function<Tensor()>& initial) {
  Variable& state = own_[{parameter.id(), role}];
  if (!state.defined()) {
    state = add(group, message("{}/{}", parameter.name(), role), initial());
    scopes_[group.scope].members.insert(parameter.id());
  }
  return state;
}

Variable OptimizerState::shared(const Group& group, const std::string& role, const Tensor& initial) {
  Variable& state = scopes_[group.scope].shared[role];
  if (!state.defined()) state = add(group, role, initial.clone());
  return state;
}

Variables OptimizerState::shared_elsewhere(const Group& group, const std::string& role) const {
  Variables found;
  for (const std::string& name : group.other_scopes) {
    const std::map<std::string, Variable>& all = scopes_.at(name).shared;
    if (const auto state = all.find(role); state != all.end()) found.push_back(state->second);
  }
  return found;
}

void OptimizerState::mark_members() {
  for (const Group& group : groups_) {
    Scope& scope = scopes_[group.scope];
    if (scope.shared.empty()) continue;
    for (const std::size_t index : group.members) {
      const Variable& parameter = parameters_[index];
      if (scope.members.insert(parameter.id()).second) {
        add(group, message("{}/{}", parameter.name(), kMarkRole), Tensor::empty(float32, {0}));
      }
    }
  }
}

}  // namespace dodiff::train
