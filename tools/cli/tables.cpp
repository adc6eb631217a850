#include "tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/eval.hpp>
#include <dodiff/op.hpp>
#include <map>

namespace dodiff::tools {
namespace {

// Each holds its place in the list; a column's also holds its number in the file. Columns of no name are kept by it.
const std::string kColumns = "columns/";
const std::string kNumberedColumns = "numbered_columns/";
const std::string kClasses = "classes/";
// It has no elements, which tells it from a class.
const std::string kClassifier = "classes/of/";

struct Kept {
  std::string name;
  std::int64_t number = 0;
  bool has_name = true;
};

std::vector<Kept> kept_under(const Graph& model, const std::vector<std::string>& prefixes) {
  std::map<std::int64_t, Kept> by_place;
  for (const Variable& constant : model.variables(VariableKind::constant)) {
    for (const std::string& prefix : prefixes) {
      if (!constant.name().starts_with(prefix) || constant.dtype() != int64) continue;
      const Sizes values = constant.value().to_vector<std::int64_t>();
      if (values.empty()) continue;
      by_place[values[0]] = {constant.name().substr(prefix.size()), values.back(), prefix != kNumberedColumns};
    }
  }
  std::vector<Kept> kept;
  kept.reserve(by_place.size());
  for (const auto& [place, each] : by_place) kept.push_back(each);
  return kept;
}

// The file itself cannot tell a header of numbers, such as years, from its data.
CsvFile open_table(const TableFile& file, const std::vector<Kept>& kept) {
  CsvFile cells(file.path, file.dialect);
  if (kept.empty() || file.dialect.header || !cells.header().empty() || !kept[0].has_name) return cells;
  try {
    CsvFile headed(file.path, {.separator = file.dialect.separator, .decimal = file.dialect.decimal, .header = true});
    const std::vector<std::string> header = headed.header();
    const auto is_there = [&](const Kept& column) { return std::ranges::count(header, column.name) > 0; };
    return std::ranges::all_of(kept, is_there) ? headed : cells;
  } catch (const Error&) {
    return cells;  // its only row is no header
  }
}

// By name where both sides have names. Else by number, unless the file has nothing but the features.
std::vector<std::string> kept_columns(const std::vector<Kept>& kept, const CsvFile& file,
                                      const CsvSelection& selection) {
  const std::vector<std::string> header = file.header();
  const bool was_headed = std::ranges::any_of(kept, &Kept::has_name);
  const std::int64_t new_index = !was_headed && !header.empty() && header[0].empty() ? 1 : 0;
  const bool has_no_others = file.column_count() == new_index + std::ssize(kept) + std::ssize(selection.labels);
  std::vector<std::string> columns;
  for (const Kept& column : kept) {
    const bool by_name = column.has_name && !header.empty();
    if (!by_name && has_no_others) return {};
    // Counted from the end, a number is not taken for one of pandas' names 0, 1, 2.
    const std::int64_t from_end = new_index + column.number - file.column_count() - 1;
    columns.push_back(by_name ? column.name : std::to_string(from_end < 0 ? from_end : new_index + column.number));
  }
  return columns;
}

// A row of an input. One size that is not known is -1.
Sizes row_shape(const Variable& input) {
  if (!input.shape().has_rank()) return {-1};
  if (input.rank() == 0) throw Error(fmt::format("the input {} has no axis of rows", to_string(input)));
  Sizes shape;
  for (int axis = 1; axis < input.rank(); ++axis)
    shape.push_back(input.shape()[axis].is_static() ? input.shape()[axis].size() : -1);
  return shape;
}

std::int64_t known_elements(const Sizes& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size < 0 ? 1 : size;
  return count;
}

Tensor column_range(const Tensor& matrix, std::int64_t begin, std::int64_t end) {
  return run_op("slice", {matrix}, {{"starts", Sizes{begin}}, {"stops", Sizes{end}}, {"axes", Sizes{1}}})[0];
}

Tensor predicted_classes(const Variable& output, const Tensor& scores) {
  if (scores.shape()[1] > 1) return run_op("argmax", {scores}, {{"axis", 1}})[0];
  const double threshold = ends_in(output, "sigmoid") ? 0.5 : 0;
  return run_op("greater", {scores, Tensor::full(scores.dtype(), {}, threshold)})[0];
}

}  // namespace

Table read_table(const TableFile& file, const Graph& model, const Variables& inputs, bool quiet) {
  if (inputs.empty()) throw Error(fmt::format("{}: the model has no input that is left for it", file.path));
  const std::vector<Kept> kept = kept_under(model, {kColumns, kNumberedColumns});
  const CsvFile cells = open_table(file, kept);
  CsvSelection selection = file.selection;
  if (selection.columns.empty() && selection.ignore.empty()) selection.columns = kept_columns(kept, cells, selection);
  const bool is_narrow = std::ranges::all_of(inputs, [](const Variable& input) { return input.dtype() == float32; });
  selection.dtype = is_narrow ? float32 : float64;
  try {
    Table table = cells.read(selection);
    if (table.dropped > 0 && !quiet) {
      fmt::print(stderr, "dodiff: {}: dropped {} incomplete rows, and kept {}\n", file.path, table.dropped,
                 table.row_numbers.size());
    }
    return table;
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    const auto says = [&](std::string_view text) { return cause.find(text) != std::string_view::npos; };
    if (says("name the decimal mark")) throw Error(fmt::format("{} with --decimal", cause));
    if (!says("is missing") && !says("is not a number")) throw;
    throw Error(fmt::format(
        "{}; choose columns with --columns or --ignore, or leave out such rows with --drop-incomplete.", cause));
  }
}

std::vector<Tensor> cut_for_inputs(const Table& table, const Variables& inputs, const std::string& path) {
  const std::int64_t columns = table.features.shape()[1];
  std::vector<Sizes> shapes;
  std::vector<std::string> names;
  std::int64_t needed = 0;
  for (const Variable& input : inputs) {
    Sizes& shape = shapes.emplace_back(row_shape(input));
    if (const auto unknown = std::ranges::count(shape, -1); unknown > (inputs.size() == 1 ? 1 : 0)) {
      throw Error(fmt::format("a table cannot feed {}, whose rows have no known size", to_string(input)));
    }
    std::ranges::replace(shape, -1, columns / std::max<std::int64_t>(1, known_elements(shape)));
    needed += known_elements(shape);
    names.push_back(to_string(input));
  }
  if (needed != columns) {
    throw Error(fmt::format(
        "{}: it has {} columns of features, but the model takes {}: {}; choose them with --columns or --ignore.", path,
        columns, needed, fmt::join(names, ", ")));
  }
  std::vector<Tensor> tensors;
  std::int64_t begin = 0;
  for (Sizes& shape : shapes) {
    const Variable& input = inputs[tensors.size()];
    const Tensor values = column_range(table.features, begin, begin + known_elements(shape));
    const Tensor converted = values.cast(input.dtype());
    if (!is_floating(input.dtype()) && converted.to_vector<double>() != values.to_vector<double>()) {
      throw Error(fmt::format("{}: it has values that the input {} cannot hold", path, to_string(input)));
    }
    begin += known_elements(shape);
    shape.insert(shape.begin(), values.shape()[0]);
    tensors.push_back(converted.reshaped(shape));
  }
  return tensors;
}

Variables placeholders_behind(const Variables& outputs) {
  const Variables needed = dependencies(outputs);
  Variables placeholders = outputs[0].graph().placeholders();
  std::erase_if(placeholders, [&](const Variable& input) { return !contains(needed, input); });
  return placeholders;
}

void keep_names(const Variable& trained, const Table& table) {
  const Graph model = trained.graph();
  const Variables needed = dependencies(model.outputs());
  Variables staying = model.variables();
  std::erase_if(staying, [&](const Variable& variable) {
    const std::string name = variable.name();
    const bool is_column = name.starts_with(kColumns) || name.starts_with(kNumberedColumns);
    const bool is_replaced = is_column ? !table.column_numbers.empty() : name.starts_with(kClasses);
    return is_replaced && variable.kind() == VariableKind::constant && !contains(needed, variable);
  });
  prune(model, staying);
  for (std::int64_t place = 0; place < std::ssize(table.column_numbers); ++place) {
    const std::int64_t number = table.column_numbers[place];
    const bool has_name = !table.columns.empty() && !table.columns[place].empty() &&
                          std::ranges::count(table.columns, table.columns[place]) == 1;
    std::string name = has_name ? kColumns + table.columns[place] : kNumberedColumns + std::to_string(place + 1);
    model.constant(name, Tensor({2}, Sizes{place, number}));
  }
  for (std::int64_t place = 0; place < std::ssize(table.classes); ++place) {
    model.constant(kClasses + table.classes[place], Tensor::scalar(place));
  }
  if (!table.classes.empty()) model.constant(kClassifier + trained.name(), Tensor::zeros(int64, {0}));
}

std::vector<std::string> kept_classes(const Graph& model) {
  std::vector<std::string> classes;
  for (const Kept& kept : kept_under(model, {kClasses})) classes.push_back(kept.name);
  return classes;
}

std::string kept_classifier(const Graph& model) {
  for (const Variable& constant : model.variables(VariableKind::constant)) {
    if (!constant.name().starts_with(kClassifier) || constant.value().element_count() > 0) continue;
    std::string name = constant.name().substr(kClassifier.size());
    if (model.contains(name)) return name;
  }
  return "";
}

Variable behind_views(Variable variable) {
  const auto is_view = [](const std::string& op) { return op == "identity" || op == "reshape" || op == "squeeze"; };
  while (variable.kind() == VariableKind::result && is_view(variable.node().op().name))
    variable = variable.node().inputs()[0];
  return variable;
}

bool ends_in(const Variable& output, std::string_view op) {
  const Variable last = behind_views(output);
  return last.kind() == VariableKind::result && last.node().op().name == op;
}

std::vector<CsvColumn> result_columns(const Variables& outputs, const std::vector<Tensor>& results) {
  const std::vector<std::string> classes = kept_classes(outputs[0].graph());
  const std::string classifier = kept_classifier(outputs[0].graph());
  if (!classifier.empty() && std::ranges::count(outputs, classifier, &Variable::name) == 0) {
    fmt::print(stderr, "dodiff: \"{0}\" was trained on the classes; --output {0} gives the class column\n", classifier);
  }
  std::vector<CsvColumn> columns;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& result = results[index];
    const std::int64_t rows = result.rank() == 0 ? 1 : result.shape()[0];
    const std::int64_t width = rows == 0 ? 1 : result.element_count() / rows;
    const Tensor matrix = result.reshaped({rows, width});
    const std::string name = outputs[index].name();
    const bool has_classes =
        name == classifier && std::max<std::int64_t>(width, 2) == std::ssize(classes) && is_floating(result.dtype());
    for (std::int64_t column = 0; column < width; ++column) {
      const std::string part = has_classes ? classes[column] : std::to_string(column);
      columns.push_back({.name = width == 1 ? name : fmt::format("{}[{}]", name, part),
                         .values = column_range(matrix, column, column + 1)});
    }
    if (!has_classes) continue;
    columns.insert(columns.begin(),
                   {.name = "class", .values = predicted_classes(outputs[index], matrix), .classes = classes});
  }
  return columns;
}

}  // namespace dodiff::tools
