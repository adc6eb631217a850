#include "arrays.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <dodiff/error.hpp>

#include "labels.hpp"
#include "names.hpp"
#include "paths.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

std::string described(const std::string& name, const Tensor& array) {
  return name.empty() ? to_string(array.type()) : fmt::format("\"{}\" {}", name, to_string(array.type()));
}

void require_rows(const Tensor& array, const std::string& name, const std::string& path) {
  if (array.rank() == 0 || array.element_count() == 0) throw Error(fmt::format("{}: \"{}\" has no rows", path, name));
}

void require_finite(const Tensor& array, const std::string& name, const std::string& path) {
  if (!is_floating(array.dtype())) return;
  const std::int64_t width = array.element_count() / array.shape()[0];
  for (std::int64_t row = 0; row < array.shape()[0]; ++row) {
    const std::vector<double> values = array.rows(row, row + 1).to_vector<double>();
    const auto bad = std::ranges::find_if_not(values, [](double value) { return std::isfinite(value); });
    if (bad == values.end()) continue;
    throw Error(fmt::format("{}: {}{} is {}", path, name,
                            position_of(row * width + (bad - values.begin()), array.shape()), *bad));
  }
}

// Takes the labels out of `arrays`.
Table take_labels(Arrays& arrays, const TableFile& file) {
  const std::string& name = file.selection.labels[0];
  Table table;
  if (const auto text = arrays.texts.find(name); text != arrays.texts.end()) {
    const TextArray& labels = text->second;
    if (labels.shape.empty() || labels.values.empty() || std::ssize(labels.values) != labels.shape[0]) {
      throw Error(fmt::format("{}: \"{}\" must have one label for each row", file.path, name));
    }
    number_classes(labels.values, file, table);
  } else {
    const Tensor labels = numbers_named(arrays, name, file.path);
    require_rows(labels, name, file.path);
    require_finite(labels, name, file.path);
    table.labels = labels.reshaped({labels.shape()[0], labels.element_count() / labels.shape()[0]});
    arrays.numbers.erase(name);
  }
  return table;
}

// The array that is meant for an input whose name no array has. `labels` is undefined except in training.
std::string unnamed_features(const Arrays& arrays, const Variables& inputs, const Tensor& labels,
                             const std::string& path) {
  const Variable& input = inputs[0];
  const std::vector<std::string> targets = TableNames(input.graph()).targets;
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  std::vector<std::string> others;
  std::vector<std::string> fitting;
  std::vector<std::string> all;
  for (const auto& [name, array] : arrays.numbers) {
    all.push_back(described(name, array));
    const bool is_another_input =
        input.graph().contains(name) && input.graph()[name].kind() == VariableKind::placeholder;
    if (is_another_input || std::ranges::count(targets, name) > 0) continue;
    if (inputs.size() == 1 && std::ranges::equal(name, input.name(), same_letter)) return name;
    others.push_back(name);
    if (inputs.size() != 1 || shape_for_rows(array.shape(), input).empty()) continue;
    if (!labels.defined() || array.shape()[0] == labels.shape()[0]) fitting.push_back(name);
  }
  if (others.size() == 1) return others[0];
  if (fitting.size() == 1) return fitting[0];
  const auto missing =
      std::ranges::find_if(inputs, [&](const Variable& each) { return !has_array(arrays, each.name()); });
  all.resize(std::min<std::size_t>(all.size(), 20));
  throw Error(fmt::format("{}: it has no array \"{}\"{}{}", path, missing->name(),
                          all.empty() ? "" : ", and it is unclear which is meant: ", fmt::join(all, ", ")));
}

}  // namespace

bool has_array(const Arrays& arrays, const std::string& name) {
  return arrays.numbers.contains(name) || arrays.texts.contains(name) || arrays.skipped.contains(name);
}

Tensor numbers_named(const Arrays& arrays, const std::string& name, const std::string& path) {
  if (arrays.numbers.contains(name)) return arrays.numbers.at(name);
  if (arrays.texts.contains(name)) throw Error(fmt::format("{}: \"{}\" holds text, not numbers", path, name));
  if (arrays.skipped.contains(name)) throw Error(fmt::format("{}: \"{}\": {}", path, name, arrays.skipped.at(name)));
  throw Error(fmt::format("{}: it has no array \"{}\"", path, name));
}

Rows read_arrays(const TableFile& file, const Variables& inputs) {
  const CsvSelection& selection = file.selection;
  if (selection.labels.size() > 1 || !selection.columns.empty() || !selection.ignore.empty()) {
    throw Error(file.path + ": its arrays are read whole; --columns, --ignore and a second --label are for CSV files");
  }
  Arrays arrays = load_arrays(file.path);
  const bool trains = !selection.labels.empty();
  Rows rows{.table = trains ? take_labels(arrays, file) : Table(), .features = {}};

  const auto take = [&](const std::string& name) {
    Tensor array = numbers_named(arrays, name, file.path);
    require_rows(array, name, file.path);
    if (!trains) return array;
    require_finite(array, name, file.path);
    if (array.shape()[0] == rows.table.labels.shape()[0]) return array;
    throw Error(fmt::format("{}: it has {} rows of features, but {} of labels", file.path, array.shape()[0],
                            rows.table.labels.shape()[0]));
  };
  const bool are_named =
      std::ranges::all_of(inputs, [&](const Variable& each) { return has_array(arrays, each.name()); });
  const std::string only = are_named ? "" : unnamed_features(arrays, inputs, rows.table.labels, file.path);
  if (!are_named && inputs.size() > 1) {
    const Tensor matrix = take(only);
    if (matrix.rank() != 2) {
      throw Error(fmt::format("{}: {} cannot be cut into columns for {} inputs; give each an array of its name",
                              file.path, described(only, matrix), inputs.size()));
    }
    rows.features = cut_for_inputs(matrix, inputs, file.path);
    return rows;
  }
  for (const Variable& input : inputs) {
    const std::string name = are_named ? input.name() : only;
    const Tensor array = take(name);
    const Sizes shape = shape_for_rows(array.shape(), input);
    if (shape.empty()) {
      throw Error(fmt::format("{}: the array {} does not have the layout of the input {}; {} it first", file.path,
                              described(name, array), to_string(input),
                              array.element_count() / array.shape()[0] == known_elements(row_shape(input))
                                  ? "transpose or reshape"
                                  : "resize"));
    }
    rows.features.push_back(array.reshaped(shape));
  }
  return rows;
}

Rows read_rows(const TableFile& file, const Variables& inputs, bool quiet) {
  if (inputs.empty()) throw Error(fmt::format("{}: the model has no input that is left for it", file.path));
  return is_arrays(file.path) ? read_arrays(file, inputs) : read_table(file, inputs, quiet);
}

}  // namespace dodiff::tools
