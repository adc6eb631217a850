#pragma once

#include <functional>
#include <memory>

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// What `translate` makes of a region's subgraph. It is not called if a kernel still holds its result for this subgraph
// and this key, so the kernels for different sizes share one program. Any thread may call it.
std::shared_ptr<const void> shared_translation(const SubgraphData& body, Sizes key,
                                               const std::function<std::shared_ptr<const void>()>& translate);

}  // namespace dodiff::compiler
