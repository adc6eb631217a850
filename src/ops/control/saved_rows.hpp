#pragma once

#include "ops/control/subgraph_rules.hpp"

// A gradient that looks rows up again needs the whole table as it then was, which a loop would have to stack for each
// step. It is cheaper to save the rows.
namespace dodiff::ops {

// Whether a tensor is so large that touching only some of it is worth the trouble.
bool may_be_table(const Shape& shape);

// The variables that a gradient must be given so that it no longer reads some tables.
struct SavedRows {
  // Small values that are computed from the tables without any cotangent.
  Ids values{};
  // Results of shape_of, which sizes_in_place_of() can stand for.
  Ids sizes{};
};

// `tables` are the inputs of `gradient` to try, and `cotangents` marks its other inputs that the forward pass lacks.
// The variables marked in `is_saved` will be saved anyway if they are needed.
SavedRows find_saved_rows(const SubgraphData& gradient, const Ids& tables, const Mask& cotangents, Mask is_saved = {});

// Adds nodes that give those sizes, by reading the shapes of the differentiated node's inputs.
Variables sizes_in_place_of(const GraphData& graph, const Ids& sizes, const DiffContext& op);

// Whether the node that is being differentiated lies in a subgraph, where a loop around it may have to stack its
// inputs.
bool is_nested(const BuildContext& op);

}  // namespace dodiff::ops
