#pragma once

#include "dodiff/graph.hpp"

// The migration of models that the first release trained on a table. They hold the names of their columns and classes
// as int64 constants that nothing reads (see "Metadata" in docs/reference/file-format.md).
namespace dodiff {

// Whether migrate_table_constants would change the graph.
bool has_table_constants(const Graph& graph);
// Turns a complete set of those constants into metadata, and removes them.
void migrate_table_constants(const Graph& graph);

}  // namespace dodiff
