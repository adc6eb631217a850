#include "graph/name_index.hpp"

#include <charconv>

namespace dodiff {
namespace {

// The number after the last underscore, or kNoId.
Id id_at_end(std::string_view name) {
  const std::string_view digits = name.substr(name.rfind('_') + 1);
  Id id = kNoId;
  const char* const end = digits.data() + digits.size();
  return std::from_chars(end - digits.size(), end, id).ptr == end ? id : kNoId;
}

}  // namespace

Id find_variable(const GraphData& graph, std::string_view name) {
  if (graph.anonymous) return kNoId;
  const Id id = id_at_end(name);
  if (id < graph.variables.size() && !graph.variables[id].erased && graph.variables[id].name == name) return id;
  const auto found = graph.chosen_names.find(name);
  return found == graph.chosen_names.end() ? kNoId : found->second;
}

void index_name(GraphData& graph, std::string_view name, Id variable) {
  if (!graph.anonymous && id_at_end(name) != variable) graph.chosen_names.emplace(name, variable);
}

void forget_name(GraphData& graph, std::string_view name) { graph.chosen_names.erase(name); }

}  // namespace dodiff
