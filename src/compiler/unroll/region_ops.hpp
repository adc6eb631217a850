#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "graph/graph_data.hpp"

// The ops that run a subgraph, their first attribute, as a register program. Only plans have them.
namespace dodiff::compiler {

// There are two records, since a step that cannot fail may follow an update that is written in place. If the subgraph
// has symbolic sizes, "symbols" lists the function's symbols. If it is one scan whose length is its only such size,
// "length" holds that, and one program serves for all lengths.
const OpDef& scalar_program_op(bool is_infallible);
// Whether the subgraph can be such a program. Every subgraph can that has only small tensors and no subgraphs.
bool can_unroll(const SubgraphData& body);

// Its subgraph computes one row, and the program runs many rows at once, each in a lane of the vectors. "input_axes"
// and "output_axes" say along which axis each operand has the rows, or hold AxisMap::kWhole.
const OpDef& lane_program_op();
// The cost of one row in vector instructions, if the subgraph can be such a program.
std::optional<double> lane_cost(const SubgraphData& body, const Sizes& input_axes);

}  // namespace dodiff::compiler
