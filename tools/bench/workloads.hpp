#pragma once

#include <dodiff/dodiff.hpp>
#include <string>
#include <vector>

namespace dodiff::tools {

struct Workload {
  std::string name;
  // Given a graph that has the dump's parameters and batch under their names: a loss, or one op's output.
  Variable (*build)(const Graph&);
  bool trains;
};

const std::vector<Workload>& workloads();

}  // namespace dodiff::tools
