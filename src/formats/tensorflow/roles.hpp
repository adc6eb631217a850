#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensorflow/graph_def.hpp"

namespace dodiff::tensorflow {

// The names of the `constants` that become parameters. Each node comes after those that it reads.
std::set<std::string_view> weights_of(const std::vector<const NodeDef*>& nodes,
                                      const std::map<std::string_view, Tensor>& constants);

}  // namespace dodiff::tensorflow
