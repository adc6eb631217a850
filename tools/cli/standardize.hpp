#pragma once

#include <dodiff/graph.hpp>
#include <set>
#include <vector>

namespace dodiff::tools {

struct Standardizing {
  // Whether to scale the inputs that are not scaled yet.
  bool scales_all = false;
  // The places, counted through all inputs, that another column fills than in the model's last training.
  std::set<std::int64_t> new_columns{};
};

// Makes the model scale floating inputs' features to mean 0 and deviation 1 over these rows. An input that is scaled
// already keeps its statistics, except for its new columns. Returns the inputs, which are new variables of the same
// names if any had to take a wider type.
Variables standardize(const Variables& inputs, const std::vector<Tensor>& rows, const Standardizing& choice);

// Whether `standardize` has scaled this input.
bool is_standardized(const Variable& input);

}  // namespace dodiff::tools
