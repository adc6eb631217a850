#pragma once

#include <cstddef>

#include "compiler/binding/plan_template.hpp"

namespace dodiff::compiler {

// What plans the subgraphs of one template's steps. Each subgraph that it meets for the typical sizes gets a family of
// plans, of which it remembers about `most_bytes`. Any other is planned on numbers.
SizedBodyPlanner sized_body_planner(std::size_t most_bytes);

}  // namespace dodiff::compiler
