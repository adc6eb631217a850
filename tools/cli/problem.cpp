#include "problem.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/ops/activations.hpp>
#include <dodiff/ops/indexing.hpp>
#include <dodiff/ops/losses.hpp>
#include <dodiff/ops/normalization.hpp>
#include <dodiff/ops/shape.hpp>
#include <utility>

#include "arrays.hpp"
#include "inputs.hpp"
#include "labels.hpp"
#include "precision.hpp"
#include "scores.hpp"
#include "standardize.hpp"
#include "terminal.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

// The statistics come from the training rows alone.
Variables standardized(const Variables& inputs, const std::vector<Tensor>& features, const Standardizing& choice,
                       const TrainCommand& command) {
  if (!choice.scales_all && choice.new_columns.empty()) return inputs;
  if (command.validation == 0) return standardize(inputs, features, choice);
  const Dataset rows = Dataset(features).split(command.validation, command.fit.seed).first;
  return standardize(inputs, first_rows(rows, rows.row_count()), choice);
}

// Refuses values that differ by little more than the type of `receiver` rounds them, as timestamps do in float32.
// `names` has those of a table's columns, of which these are the ones from `first` on.
void require_precision(const Tensor& rows, const Variable& receiver, const std::vector<std::string>& names,
                       std::int64_t first, const std::string& path) {
  if (!is_floating(receiver.dtype())) return;
  const std::optional<std::int64_t> lost = lost_column(rows, receiver.dtype(), {.share = 0.1, .allowance = 1e-3});
  if (!lost) return;
  const std::int64_t place = first + *lost;
  const bool is_input = receiver.kind() == VariableKind::placeholder;
  throw Error(fmt::format("{}: the {} {} would round away the differences between the values of {}; {}", path,
                          is_input ? "input" : "output", to_string(receiver),
                          place < std::ssize(names) ? fmt::format("\"{}\"", names[place])
                                                    : fmt::format("{} {}", is_input ? "feature" : "label", place + 1),
                          is_input ? "use --standardize, or subtract an offset" : "subtract an offset"));
}

void add_regression(Task& task, const Variable& prediction, const std::string& loss) {
  task.prediction = prediction;
  task.loss = loss == "mse"   ? mean_squared_error(prediction, task.target)
              : loss == "mae" ? mean_absolute_error(prediction, task.target)
                              : huber_loss(prediction, task.target);
}

// A classifier's first output may be the index of its class, which cannot be trained.
Variable first_real_output(const Variables& outputs) {
  const auto real = std::ranges::find_if(outputs, [](const Variable& output) { return is_floating(output.dtype()); });
  return real == outputs.end() ? outputs[0] : *real;
}

// Arrays have no columns, so after them the model keeps its own.
void take_names(TableNames& names, const Table& table, const TableFile& file, std::int64_t targets) {
  if (table.column_numbers.empty()) {
    if (std::ssize(names.targets) != targets) names.targets.assign(targets == 1 ? 1 : 0, file.selection.labels[0]);
    return;
  }
  std::map<std::string_view, int> uses;
  for (const std::string& name : table.columns) ++uses[name];
  names.columns.clear();
  for (std::size_t place = 0; place < table.column_numbers.size(); ++place) {
    const bool has_name = !table.columns.empty() && uses[table.columns[place]] == 1;
    names.columns.push_back({has_name ? table.columns[place] : "", table.column_numbers[place]});
  }
  names.targets = table.label_columns;
}

}  // namespace

Variable output_to_train(const Graph& model, const TrainCommand& command, bool quiet) {
  const TableNames names(model);
  const std::string& trained = command.classifies() ? names.classifier : names.regressor;
  const std::string& name = command.output.empty() ? trained : command.output;
  Variable output = name.empty() ? first_real_output(outputs_named(model, {})) : model[name];
  const Variables outputs = model.outputs();
  if (command.output.empty() && (outputs.size() != 1 || !outputs[0].is_same(output)) && !quiet) {
    print_note("training the output \"{}\"; --output picks another", output.name());
  }
  if (output.kind() == VariableKind::placeholder)
    throw Error(to_string(output) + " is an input, and cannot be trained");
  model.set_outputs(outputs);
  return output;
}

std::vector<Tensor> first_rows(const Dataset& data, std::int64_t count) {
  Sizes rows(count);
  for (std::int64_t row = 0; row < count; ++row) rows[row] = row % data.row_count();
  return data.batch(rows);
}

Prediction::Prediction(const Variables& model_inputs, const Variable& output, const std::vector<Tensor>& rows) {
  const Graph copy;
  std::map<std::string, Variable> stand_ins;
  for (const Tensor& values : first_rows(Dataset(rows), kSampleRows)) {
    const Variable& input = model_inputs[sample.size()];
    Dims dims(values.shape().begin(), values.shape().end());
    dims[0] = "rows";
    sample.push_back({stand_ins[input.name()] = copy.placeholder(input.name(), input.dtype(), dims), values});
  }
  result = splice(copy, extract({}, {output}), stand_ins)[0];
  const Tensor predicted = eval(result, sample, {.threads = 1});
  if (!is_floating(predicted.dtype()) || predicted.rank() == 0 || predicted.shape()[0] != kSampleRows ||
      predicted.element_count() == 0) {
    throw Error(fmt::format("the output {} must have real numbers for each row; name the predictions with --output",
                            to_string(output)));
  }
  width = predicted.element_count() / kSampleRows;
}

Task Prediction::task_for(const Variable& target) const {
  Task task{.inputs = variables_of(sample), .target = target};
  task.inputs.push_back(target);
  return task;
}

Task classification_task(const Prediction& prediction, TableNames& names) {
  const Scores scores(prediction.result, prediction.sample);
  names.threshold = scores.width == 1 ? std::optional(scores.threshold()) : std::nullopt;
  Task task = prediction.task_for(prediction.result.graph().placeholder("", int64, {"rows"}));
  Variable logits = scores.logits();
  if (scores.width > 1 && scores.kind == Scores::Kind::probabilities) {
    // Each output answers for its own class against the rest.
    task.loss = binary_cross_entropy_with_logits(logits, one_hot(task.target, scores.width, logits.dtype()));
    task.prediction = softmax(log_sigmoid(logits));
    return task;
  }
  if (scores.width == 1) logits = pad(logits, {0, 1, 0, 0});
  task.loss = cross_entropy(logits, task.target);
  task.prediction = softmax(logits);
  return task;
}

std::map<std::string, std::string> describe_run(const TableNames& names, const Variables& inputs,
                                                const TrainCommand& command) {
  std::vector<std::string> columns;
  columns.reserve(names.columns.size());
  for (const auto& [name, number] : names.columns) columns.push_back(name.empty() ? std::to_string(number) : name);
  const auto listed = [](const std::vector<std::string>& list) { return fmt::format("{}", fmt::join(list, ", ")); };
  return {{"columns", listed(columns)},
          {"classes", listed(names.classes)},
          {"--label", listed(names.targets)},
          {"--output", names.trained()},
          {"--loss", command.classifies() ? "cross_entropy" : command.loss},
          {"--optimizer", command.optimizer},
          {"--validation", fmt::to_string(command.validation)},
          {"--standardize", std::ranges::any_of(inputs, is_standardized) ? "on" : "off"}};
}

Problem table_problem(const Graph& model, const TrainCommand& command, bool quiet) {
  const bool classifies = command.classifies();
  TableNames names(model);
  const Variable output = output_to_train(model, command, quiet);
  Variables inputs = placeholders_behind({output});
  if (inputs.empty()) throw Error(fmt::format("the output {} depends on no input", to_string(output)));

  TableFile file = command.data;
  file.selection.as_classes = classifies;
  file.selection.booleans_as_numbers = !classifies;
  if (classifies) file.selection.classes = names.classes;
  if (command.standardize || output.dtype() == float64) file.selection.dtype = float64;
  auto [table, tensors, new_columns] = read_rows(file, inputs, quiet);
  inputs = standardized(inputs, tensors, {.scales_all = command.standardize, .new_columns = new_columns}, command);

  std::int64_t first_column = 0;
  for (std::size_t place = 0; const Variable& input : inputs) {
    Tensor& values = tensors[place++];
    const Tensor exact = std::exchange(values, converted_for(input, values, file.path));
    if (!is_standardized(input)) require_precision(exact, input, table.columns, first_column, file.path);
    first_column += values.element_count() / values.shape()[0];
  }
  const Prediction prediction(inputs, output, tensors);
  const Graph copy = prediction.result.graph();
  const std::int64_t width = prediction.width;

  Problem problem;
  if (classifies) {
    match_classes(table, width, file);
    problem.task = classification_task(prediction, names);
  } else {
    const Tensor exact = table.labels;
    match_targets(table, output, width, file);
    require_precision(exact, output, table.label_columns, 0, file.path);
    names.threshold.reset();
    problem.task = prediction.task_for(copy.placeholder("", output.dtype(), {"rows", width}));
    add_regression(problem.task, as_matrix(prediction.result, width), command.loss);
  }
  copy.set_seed(command.fit.seed);

  tensors.push_back(table.labels);
  problem.training = Dataset(tensors);
  problem.hold_out(command);
  problem.evaluation_batch = std::max<std::int64_t>(command.fit.batch, 256);

  take_names(names, table, file, classifies ? 1 : width);
  problem.classes = names.classes = table.classes;
  names.classifier = classifies ? output.name() : "";
  names.regressor = classifies ? "" : output.name();
  names.store_in(model);
  problem.description = describe_run(names, inputs, command);
  return problem;
}

void Problem::hold_out(const TrainCommand& command) {
  if (command.validation > 0) std::tie(training, validation) = training.split(command.validation, command.fit.seed);
}

void Problem::store_in(const Graph& model) const {
  for (const Variable& variable : task.loss.graph().variables()) {
    const bool is_stored = variable.kind() == VariableKind::parameter || variable.kind() == VariableKind::state;
    if (is_stored && is_floating(variable.dtype()) && model.contains(variable.name())) {
      model[variable.name()].set_value(variable.value());
    }
  }
}

}  // namespace dodiff::tools
