#pragma once

#include <dodiff/eval.hpp>
#include <dodiff/fit.hpp>
#include <map>

#include "names.hpp"
#include "train.hpp"

namespace dodiff::tools {

// A model and its data, made into what `fit` takes. The task is on a copy of the model that takes any batch size.
struct Problem {
  // Moves the share of the training rows that --validation asks for to the validation data.
  void hold_out(const TrainCommand& command);
  // Gives the model the copy's present values.
  void store_in(const Graph& model) const;

  Task task;
  Dataset training;
  Dataset validation;
  // The rows in a batch of the final evaluation.
  std::int64_t evaluation_batch = 0;
  std::vector<std::string> classes;
  // What a resumed run must share with this one, beyond the tensors and the graph that `fit` sees.
  std::map<std::string, std::string> description;
};

// The problem in a data file. It adds any standardisation, and the names of the columns and classes, to the model.
Problem table_problem(const Graph& model, const TrainCommand& command, bool quiet);

// The steps below serve every kind of data.

// The variable that --output names, or else the one that was trained before, or else the first floating-point
// output.
Variable output_to_train(const Graph& model, const TrainCommand& command, bool quiet);

// The first rows, from the start again if there are too few.
std::vector<Tensor> first_rows(const Dataset& data, std::int64_t count);

// A model's output in a copy that takes any batch size.
struct Prediction {
  static constexpr std::int64_t kSampleRows = 7;

  // `rows` has at least one row for each input. Throws unless the output has real numbers for each row.
  Prediction(const Variables& model_inputs, const Variable& output, const std::vector<Tensor>& rows);

  // A task that has the inputs and this target, but no loss yet.
  Task task_for(const Variable& target) const;

  Variable result;
  // A few rows for each of the copy's inputs.
  Feeds sample;
  // The number of values in a row.
  std::int64_t width = 0;
};

// Cross-entropy against the indices of the classes. It sets the threshold in `names`.
Task classification_task(const Prediction& prediction, TableNames& names);

// The start of Problem::description.
std::map<std::string, std::string> describe_run(const TableNames& names, const Variables& inputs,
                                                const TrainCommand& command);

}  // namespace dodiff::tools
