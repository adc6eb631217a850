#pragma once

#include <functional>

#include "graph/graph_data.hpp"

namespace dodiff {

// A group of small ops that one fused op can replace.
struct Idiom {
  Ids inputs;
  // Adds the fused op, given what stands for `inputs`.
  std::function<Variable(const Variables&)> build;
};

}  // namespace dodiff
