#pragma once

#include <dodiff/fit.hpp>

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
};

}  // namespace dodiff::tools
