#pragma once

#include <dodiff/graph.hpp>
#include <vector>

namespace dodiff::tools {

// Makes the model scale each floating input's features to mean 0 and deviation 1 over these rows. An input that is
// scaled already keeps its statistics. Returns the inputs, which are new variables of the same names if any had to
// take a wider type.
Variables standardize(const Variables& inputs, const std::vector<Tensor>& rows);

// Whether `standardize` has scaled this input.
bool is_standardized(const Variable& input);

}  // namespace dodiff::tools
