#pragma once

#include <dodiff/fit.hpp>
#include <map>

#include "train.hpp"

namespace dodiff::tools {

// A model and a data file, made into what `fit` takes. The task is on a copy of the model that takes any batch size.
struct Problem {
  // Adds any standardisation, and the names of the columns and classes, to the model.
  Problem(const Graph& model, const TrainCommand& command, bool quiet);
  // Gives the model the copy's present values.
  void store_in(const Graph& model) const;

  Task task;
  Dataset training;
  Dataset validation;
  std::vector<std::string> classes;
  // What a resumed run must share with this one, beyond the tensors and the graph that `fit` sees.
  std::map<std::string, std::string> description;
};

}  // namespace dodiff::tools
