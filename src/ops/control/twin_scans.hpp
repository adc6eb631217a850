#pragma once

#include <unordered_map>

#include "graph/graph_data.hpp"

namespace dodiff::ops {

// Maps a scan to a later one that is sure to give the same carries and reads nothing more, such as the copy of it that
// its gradient added. It looks only at scans that carry a table.
std::unordered_map<Id, Id> find_twin_scans(const SubgraphData& function);

}  // namespace dodiff::ops
