#include "formats/weights/weight_names.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "base/message.hpp"
#include "dodiff/weights.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "transforms/accumulators.hpp"

namespace dodiff {
namespace {

std::vector<std::string_view> parts_of_name(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start < name.size();) {
    const std::size_t end = std::min(name.find_first_of("./", start), name.size());
    if (end > start) parts.push_back(name.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

bool part_matches(std::string_view part, std::string_view pattern) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return part == pattern;
  if (!part.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t at = 0; star != std::string_view::npos; star = pattern.find('*')) {
    at = part.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    part.remove_prefix(at + star);
    pattern.remove_prefix(star + 1);
  }
  return part.ends_with(pattern);
}

bool name_matches(std::string_view name, std::string_view pattern) {
  const std::vector<std::string_view> parts = parts_of_name(name);
  return !std::ranges::search(parts, parts_of_name(pattern), part_matches).empty();
}

// Whether it is the stem and a number.
bool is_numbered(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) == std::string_view::npos;
}

// An optimiser that was built on this graph has noted its state. After loading, only the names show it.
std::set<Id> optimizer_state_of(const Graph& graph) {
  const GraphData& data = Access::data(graph);
  const Variables states = graph.variables(VariableKind::state);
  std::set<std::string, std::less<>> scopes;
  for (const Variable& state : states) scopes.emplace(optimizer_scope(data, Access::data(state).name));
  scopes.erase("");
  std::set<Id> found;
  for (const OptimizerCall& call : data.optimizer_calls) found.insert(call.targets.begin(), call.targets.end());
  for (const Variable& state : states) {
    if (std::ranges::any_of(scopes, [&](const std::string& scope) { return state.name().starts_with(scope); }))
      found.insert(state.id());
  }
  return found;
}

Variables matching_weights(const Graph& graph, const std::vector<std::string>& patterns, bool only_parameters) {
  const WeightNames names(graph);
  Variables found = only_parameters ? graph.parameters() : names.weights();
  if (patterns.empty()) fail("there must be at least one pattern");
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(found, [&](const Variable& weight) { return names.matches(weight, pattern); }))
      names.reject(pattern, only_parameters ? "parameter" : "weight", found);
  }
  std::erase_if(found, [&](const Variable& weight) {
    return std::ranges::none_of(patterns, [&](const std::string& pattern) { return names.matches(weight, pattern); });
  });
  return found;
}

}  // namespace

bool WeightNames::matches(const Variable& variable, std::string_view pattern) const {
  return name_matches(variable.name(), pattern) || name_matches((*this)[variable].name, pattern);
}

// dodiff and the exporters make up names for the numbers and tables in a model's code.
bool WeightNames::is_named_constant(const Variable& constant) const {
  if (constant.rank() == 0 || !(is_floating(constant.dtype()) || constant.dtype() == int8 || constant.dtype() == uint8))
    return false;
  const std::string name = (*this)[constant].name;
  return !name.starts_with('/') && !name.starts_with("onnx::") && !is_numbered(name, "val_") &&
         !is_numbered(name, "") && !is_numbered(name.substr(name.rfind('/') + 1), "constant_");
}

Variables WeightNames::weights() const {
  const std::set<Id> optimizer_state = optimizer_state_of(graph_);
  Variables all = graph_.variables();
  std::erase_if(all, [&](const Variable& variable) {
    switch (variable.kind()) {
      case VariableKind::parameter: return false;
      case VariableKind::state: return variable.name() == kRandomStateName || optimizer_state.contains(variable.id());
      case VariableKind::constant: return !is_named_constant(variable);
      default: return true;
    }
  });
  return all;
}

void WeightNames::reject(std::string_view pattern, std::string_view what, const Variables& candidates) const {
  if (candidates.empty()) fail("\"{}\" matches no {}: the graph has none", pattern, what);
  std::set<std::string> parts;
  for (const Variable& candidate : candidates) {
    const std::string name = (*this)[candidate].name;
    for (const std::string_view part : parts_of_name(name)) parts.emplace(part);
  }
  fail(R"("{}" matches no {}, of which the first is "{}"{})", pattern, what, (*this)[candidates.front()].name,
       suggestion(pattern, {parts.begin(), parts.end()}));
}

std::string weight_name(const Variable& weight) { return WeightNames(weight.graph())[weight].name; }

Variables find_weights(const Graph& graph, const std::vector<std::string>& patterns) try {
  return matching_weights(graph, patterns, false);
} catch (const Error&) {
  rethrow_within("find_weights");
}

Variables find_parameters(const Graph& graph, const std::vector<std::string>& patterns) try {
  return matching_weights(graph, patterns, true);
} catch (const Error&) {
  rethrow_within("find_parameters");
}

}  // namespace dodiff
