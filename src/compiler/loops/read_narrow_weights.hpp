#pragma once

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// A pass. It has products and gathers read half-precision and quantised weights as they are stored, also inside
// branches and loops.
bool read_narrow_weights(SubgraphData& function);

}  // namespace dodiff::compiler
