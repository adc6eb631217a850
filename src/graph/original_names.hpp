#pragma once

#include <functional>
#include <map>
#include <string>

#include "dodiff/graph.hpp"

// The names that weights had before an exporter made up others. The variables keep the file's names, on which programs
// and checkpoints rely, and the graph's metadata has these.
namespace dodiff {

struct OriginalName {
  std::string name{};
  // The variable holds the transpose of the matrix that had this name.
  bool is_transposed = false;
};
// By the variables' own names.
using OriginalNames = std::map<std::string, OriginalName, std::less<>>;

OriginalNames original_names(const Graph& graph);
// Adds the entries whose variables the graph has. Both names of each get the prefix `scope` first.
void add_original_names(const Graph& graph, const OriginalNames& names, const std::string& scope = {});

// The variable's own name, unless it has an entry. "X/part", such as the codes of a quantised X, follows the entry of
// X.
OriginalName original_name(const OriginalNames& names, const std::string& variable);

}  // namespace dodiff
