#include "problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/ops/activations.hpp>
#include <dodiff/ops/arithmetic.hpp>
#include <dodiff/ops/logic.hpp>
#include <dodiff/ops/losses.hpp>
#include <dodiff/ops/normalization.hpp>
#include <dodiff/ops/reductions.hpp>
#include <dodiff/ops/shape.hpp>
#include <numeric>

#include "inputs.hpp"

namespace dodiff::tools {
namespace {

const std::string kStandardize = "standardize";

bool is_arrays(const std::string& path) { return path.ends_with(".npz") || path.ends_with(".safetensors"); }

// The labels are the array of their name, and the features the one named as the input, or the only other.
Table read_arrays(const TableFile& file, const Variable& input) {
  if (file.selection.labels.size() > 1 || !file.selection.columns.empty() || !file.selection.ignore.empty()) {
    throw Error(file.path + ": its arrays are read whole; --columns, --ignore and a second --label are for CSV files");
  }
  NamedTensors arrays = file.path.ends_with(".npz") ? load_npz(file.path) : load_safetensors(file.path);
  const auto take = [&](const std::string& name, bool or_the_last) {
    const auto found = or_the_last && arrays.size() == 1 ? arrays.begin() : arrays.find(name);
    if (found == arrays.end()) throw Error(fmt::format("{}: it has no array \"{}\"", file.path, name));
    const std::string found_name = found->first;
    const Tensor array = arrays.extract(found).mapped();
    if (array.rank() == 0 || array.element_count() == 0)
      throw Error(fmt::format("{}: \"{}\" has no rows", file.path, found_name));
    const std::int64_t width = array.element_count() / array.shape()[0];
    for (std::int64_t row = 0; row < array.shape()[0]; ++row) {
      const std::vector<double> values = array.rows(row, row + 1).to_vector<double>();
      const auto bad = std::ranges::find_if_not(values, [](double value) { return std::isfinite(value); });
      if (bad == values.end()) continue;
      throw Error(fmt::format("{}: {}[{}, {}] is {}", file.path, found_name, row, bad - values.begin(), *bad));
    }
    return array.reshaped({array.shape()[0], width});
  };
  Table table;
  table.labels = take(file.selection.labels[0], false);
  table.features = take(input.name(), true);
  if (table.labels.shape()[0] != table.features.shape()[0]) {
    throw Error(fmt::format("{}: it has {} rows of features, but {} of labels", file.path, table.features.shape()[0],
                            table.labels.shape()[0]));
  }
  return table;
}

// Where a class is one too many, it is likely to be a misspelling.
std::string rarest_class(const Table& table) {
  const std::span<const std::int64_t> labels = table.labels.values<std::int64_t>();
  Sizes counts(table.classes.size());
  for (const std::int64_t label : labels) ++counts[label];
  const auto rarest = std::ranges::min_element(labels, {}, [&](std::int64_t label) { return counts[label]; });
  return fmt::format("the rarest is \"{:.60}\", as in row {}", table.classes[*rarest],
                     table.row_numbers[rarest - labels.begin()]);
}

// Whole numbers below the number of outputs are the classes themselves. Other labels take the outputs in order.
// Arrays hold only such numbers, and leave the classes any names that they have.
void match_classes(Table& table, std::int64_t outputs, const TableFile& file) {
  const std::int64_t count = std::max<std::int64_t>(outputs, 2);
  std::vector<std::string> numbers;
  numbers.reserve(static_cast<std::size_t>(count));
  for (std::int64_t index = 0; index < count; ++index) numbers.push_back(std::to_string(index));
  if (table.classes.empty()) {
    const Tensor whole = table.labels.cast(int64);
    const auto is_class = [&](std::int64_t label) { return label >= 0 && label < count; };
    if (whole.shape()[1] != 1 || whole.to_vector<double>() != table.labels.to_vector<double>() ||
        !std::ranges::all_of(whole.values<std::int64_t>(), is_class)) {
      throw Error(fmt::format("{}: each row's label must be a class from 0 to {}", file.path, count - 1));
    }
    table.labels = whole.reshaped({whole.shape()[0]});
    table.classes = std::ssize(file.selection.classes) == count ? file.selection.classes : numbers;
    return;
  }
  if (std::ssize(table.classes) > count) {
    throw Error(fmt::format("{}: the label \"{}\" has {} classes, but the model has {} outputs; {}{}", file.path,
                            file.selection.labels[0], table.classes.size(), outputs, rarest_class(table),
                            table.columns.empty() ? "; columns count from 1" : ""));
  }
  Sizes own_numbers;
  for (const std::string& name : table.classes)
    own_numbers.push_back(std::ranges::find(numbers, name) - numbers.begin());
  if (std::ranges::count(own_numbers, count) == 0) {
    for (std::int64_t& label : table.labels.values<std::int64_t>()) label = own_numbers[label];
    table.classes = numbers;
  }
  while (std::ssize(table.classes) < count) table.classes.push_back(fmt::format("(unused {})", table.classes.size()));
}

void match_targets(Table& table, const Variable& output, std::int64_t outputs, const TableFile& file) {
  if (!table.classes.empty()) {
    throw Error(fmt::format(R"({}: the label "{}" holds text, such as "{}"; for classes, use --loss cross_entropy)",
                            file.path, file.selection.labels[0], table.classes.back()));
  }
  if (table.labels.shape()[1] != outputs) {
    throw Error(
        fmt::format("the output {} has {} values a row, but there are {} labels; repeat --label, or for classes use "
                    "--loss cross_entropy",
                    to_string(output), outputs, table.labels.shape()[1]));
  }
  table.labels = table.labels.cast(output.dtype());
}

// ONNX has no state, so a model that was trained to it has its statistics as constants.
void turn_into_state(const Variable& statistic) {
  if (statistic.kind() != VariableKind::constant) return;
  const Graph model = statistic.graph();
  const std::string name = statistic.name();
  const Variable state = model.state("", statistic.value());
  replace_all_uses(statistic, state);
  Variables staying = model.variables();
  std::erase_if(staying, [&](const Variable& variable) { return variable.is_same(statistic); });
  prune(model, staying);
  rename(state, name);
}

// The statistics are state, so that a checkpoint holds them too. A model that has some keeps them.
void standardize(const Graph& model, const Variables& inputs, const Dataset& data) {
  Sizes rows(data.row_count());
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<Tensor> columns = data.batch(rows);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Variable& input = inputs[index];
    const std::string scope_name = kStandardize + "/" + input.name();
    for (const std::string& name : {scope_name + "/mean", scope_name + "/deviation"}) {
      if (model.contains(name)) turn_into_state(model[name]);
    }
    if (!is_floating(input.dtype()) || model.contains(scope_name + "/mean")) continue;
    const Variable values = Graph().constant(columns[index].cast(float64));
    const std::vector<Tensor> statistics =
        eval({mean(values, 0), where(greater(max(values, 0), min(values, 0)), standard_deviation(values, 0), 1)});
    const NameScope scope(model, scope_name);
    const Variable centred = input - model.state("mean", statistics[0].cast(input.dtype()));
    replace_all_uses(input, centred / model.state("deviation", statistics[1].cast(input.dtype())));
  }
}

// A model that ends in a softmax or a sigmoid is trained on the logits before it.
void add_loss(Task& task, const Variable& output, std::int64_t outputs, const std::string& name) {
  const auto as_matrix = [&](const Variable& x) {
    return x.shape().has_rank() && x.rank() == 2 ? x : reshape(x, {-1, outputs});
  };
  if (name != "cross_entropy") {
    task.prediction = as_matrix(output);
    task.loss = name == "mse"   ? mean_squared_error(task.prediction, task.target)
                : name == "mae" ? mean_absolute_error(task.prediction, task.target)
                                : huber_loss(task.prediction, task.target);
    return;
  }
  const bool is_squashed = ends_in(output, outputs == 1 ? "sigmoid" : "softmax");
  Variable logits = as_matrix(is_squashed ? behind_views(output).node().inputs()[0] : output);
  if (outputs == 1) logits = pad(logits, {0, 1, 0, 0});
  task.loss = cross_entropy(logits, task.target);
  task.prediction = softmax(logits);
}

}  // namespace

Problem::Problem(const Graph& model, const TrainCommand& command, bool quiet) {
  const bool classifies = command.loss == "cross_entropy";
  const std::string name = command.output.empty() && classifies ? kept_classifier(model) : command.output;
  const Variable output = name.empty() ? outputs_named(model, {})[0] : model[name];
  if (command.output.empty() && !are_same(model.outputs(), {output}) && !quiet) {
    fmt::print(stderr, "dodiff: training the output \"{}\"; --output picks another\n", output.name());
  }
  model.set_outputs(model.outputs());
  const Variables inputs = placeholders_behind({output});
  if (inputs.empty()) throw Error(fmt::format("the output {} depends on no input", to_string(output)));

  TableFile file = command.data;
  file.selection.as_classes = classifies;
  if (classifies) file.selection.classes = kept_classes(model);
  Table table = is_arrays(file.path) ? read_arrays(file, inputs[0]) : read_table(file, model, inputs, quiet);
  std::vector<Tensor> tensors = cut_for_inputs(table, inputs, file.path);
  if (command.standardize) {
    const Dataset features(tensors);
    standardize(model, inputs,
                command.validation > 0 ? features.split(command.validation, command.fit.seed).first : features);
  }

  const Graph copy;
  std::map<std::string, Variable> stand_ins;
  Feeds sample;
  for (const Variable& input : inputs) {
    const Tensor& values = tensors[sample.size()];
    Dims dims(values.shape().begin(), values.shape().end());
    dims[0] = "rows";
    task.inputs.push_back(stand_ins[input.name()] = copy.placeholder(input.name(), input.dtype(), dims));
    sample.push_back({task.inputs.back(), values.rows(0, std::min<std::int64_t>(2, values.shape()[0]))});
  }
  const Variable result = splice(copy, extract({}, {output}), stand_ins)[0];
  const Tensor predicted = eval(result, sample, {.threads = 1});
  if (!is_floating(predicted.dtype()) || predicted.rank() == 0 || predicted.shape()[0] != sample[0].value.shape()[0]) {
    throw Error(fmt::format("the output {} must have real numbers for each row; name the predictions with --output",
                            to_string(output)));
  }
  copy.set_seed(command.fit.seed);

  const std::int64_t outputs = predicted.element_count() / predicted.shape()[0];
  if (classifies) match_classes(table, outputs, file);
  if (!classifies) match_targets(table, output, outputs, file);
  task.target = copy.placeholder("", table.labels.dtype(), classifies ? Shape{"rows"} : Shape{"rows", outputs});
  task.inputs.push_back(task.target);
  add_loss(task, result, outputs, command.loss);

  tensors.push_back(table.labels);
  training = Dataset(tensors);
  if (command.validation > 0) std::tie(training, validation) = training.split(command.validation, command.fit.seed);
  keep_names(output, table);
  classes = table.classes;
}

void Problem::store_in(const Graph& model) const {
  for (const Variable& variable : task.loss.graph().variables()) {
    const bool is_stored = variable.kind() == VariableKind::parameter || variable.kind() == VariableKind::state;
    if (is_stored && is_floating(variable.dtype())) model[variable.name()].set_value(variable.value());
  }
}

}  // namespace dodiff::tools
