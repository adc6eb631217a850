#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dodiff/dodiff.hpp"

// Graphs of scalars, loops and changing shapes, each timed beside plain C++ or beside the same work in an easier form.
namespace dodiff::tools {

struct Contest {
  std::function<void()> ours;
  std::function<void()> reference;
};

struct DynamicCase {
  std::string name;
  // What `reference` runs.
  std::string peer;
  // It throws if the two sides compute different results.
  std::function<Contest()> prepare;
};

std::vector<DynamicCase> scalar_cases();
std::vector<DynamicCase> table_cases();
std::vector<DynamicCase> shape_cases();
std::vector<DynamicCase> dynamic_cases();

// Times both sides in turn, in several rounds, and returns a line of JSON with the medians.
std::string run_dynamic_case(const DynamicCase& one, double seconds);

// A contest between a function and plain C++, which must give the sum of the function's first result.
Contest beside_plain(const Function& function, std::vector<Tensor> inputs, std::function<double()> plain);

}  // namespace dodiff::tools
