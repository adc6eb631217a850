#include "graph/scopes.hpp"

#include <unordered_set>

#include "base/message.hpp"
#include "graph/graph_data.hpp"

namespace dodiff {

std::string unused_scope(const Graph& graph, const std::string& stem) {
  std::unordered_set<std::string_view> scopes;
  for (const VariableData& variable : Access::data(graph).variables) {
    if (variable.erased) continue;
    std::string_view name = variable.name;
    for (std::size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/')) {
      if (name.starts_with(stem)) scopes.insert(name.substr(0, end));
      name.remove_prefix(end + 1);
    }
  }
  std::string scope = stem;
  for (int number = 2; scopes.contains(scope); ++number) scope = message("{}_{}", stem, number);
  return scope;
}

}  // namespace dodiff
