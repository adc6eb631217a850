#include "tables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/eval.hpp>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "inputs.hpp"
#include "names.hpp"
#include "platform/paths.hpp"
#include "terminal.hpp"
#include "values.hpp"

namespace dodiff::tools {
namespace {

using Columns = std::vector<TableNames::Column>;

std::vector<std::string> names_of(const Columns& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &TableNames::Column::name);
  return names;
}

// The model's columns that fill these inputs. They are all of them, unless another file feeds some of its inputs.
Columns columns_for(const Variables& inputs, const TableNames& names) {
  if (names.columns.empty()) return {};
  const Graph model = inputs[0].graph();
  const Variables outputs = names.trained().empty() ? model.outputs() : Variables{model[names.trained()]};
  if (outputs.empty()) return names.columns;
  std::map<std::uint32_t, std::pair<std::int64_t, std::int64_t>> ranges;
  std::int64_t total = 0;
  for (const Variable& owner : placeholders_behind({outputs[0]})) {
    const bool has_rows = !owner.shape().has_rank() || owner.rank() > 0;
    const std::int64_t width = has_rows ? known_elements(row_shape(owner)) : 0;
    ranges[owner.id()] = {total, total + width};
    total += width;
  }
  const auto is_owner = [&](const Variable& input) { return ranges.contains(input.id()); };
  if (std::ranges::none_of(inputs, is_owner)) return {};
  if (total != std::ssize(names.columns) || !std::ranges::all_of(inputs, is_owner)) return names.columns;
  Columns columns;
  for (const Variable& input : inputs) {
    const auto [begin, end] = ranges.at(input.id());
    columns.insert(columns.end(), names.columns.begin() + begin, names.columns.begin() + end);
  }
  return columns;
}

// A model may have an input for each column, under the column's name.
Columns columns_named_as(const Variables& inputs, const CsvFile& cells) {
  Columns columns;
  for (const Variable& input : inputs) {
    if (inputs.size() == 1 || known_elements(row_shape(input)) != 1) return {};
    columns.push_back({.name = input.name()});
  }
  return std::ranges::count(cells.find_columns(names_of(columns)), 0) == 0 ? columns : Columns{};
}

// The file itself cannot tell a header of numbers, such as years, from its data.
CsvDialect dialect_for(const TableFile& file, const CsvFile& cells, const Columns& kept) try {
  if (kept.empty() || file.dialect.header || !cells.header().empty() || kept[0].name.empty()) return file.dialect;
  const CsvDialect headed{.separator = file.dialect.separator, .decimal = file.dialect.decimal, .header = true};
  return std::ranges::count(CsvFile(file.path, headed).find_columns(names_of(kept)), 0) == 0 ? headed : file.dialect;
} catch (const Error&) {
  return file.dialect;  // its only row is no header
}

// How the model's columns are found in one file: by name where both have names, and else by number.
class ColumnFinder {
 public:
  ColumnFinder(Columns kept, const CsvFile& cells)
      : kept_(std::move(kept)),
        found_(cells.find_columns(names_of(kept_))),
        width_(cells.column_count()),
        has_header_(!cells.header().empty() || std::ranges::any_of(found_, std::identity())) {
    const bool was_headed = std::ranges::any_of(kept_, [](const auto& column) { return !column.name.empty(); });
    if (!was_headed && has_header_ && cells.header()[0].empty()) new_index_ = 1;
  }

  // What to read if --columns does not say. Empty means every column that is left.
  std::vector<std::string> default_columns(const CsvSelection& selection) const {
    const bool has_no_others = width_ == new_index_ + std::ssize(kept_) + std::ssize(selection.labels);
    std::vector<std::string> columns;
    for (const TableNames::Column& column : kept_) {
      if (!is_named(column) && (has_no_others || !selection.ignore.empty() || column.number <= 0)) return {};
      // Counted from the end, a number is not taken for one of pandas' names 0, 1, 2.
      const std::int64_t number = new_index_ + column.number;
      columns.push_back(is_named(column) ? column.name
                                         : std::to_string(number <= width_ ? number - width_ - 1 : number));
    }
    return columns;
  }

  // For each of the model's columns, its number in the file, or 0. Numbers from the training table count only if they
  // are exactly those of the columns that were read.
  Sizes numbers(const Sizes& read, bool were_chosen) const {
    Sizes numbers = found_;
    for (std::size_t place = 0; place < kept_.size(); ++place) {
      if (!is_named(kept_[place])) numbers[place] = new_index_ + kept_[place].number;
    }
    const bool agree = std::set(numbers.begin(), numbers.end()) == std::set(read.begin(), read.end());
    return agree && !were_chosen ? numbers : found_;
  }

  bool is_named(const TableNames::Column& column) const { return has_header_ && !column.name.empty(); }
  const Columns& kept() const { return kept_; }

 private:
  Columns kept_;
  Sizes found_;
  std::int64_t width_;
  bool has_header_;
  // 1 if the file has gained an index column since the training.
  std::int64_t new_index_ = 0;
};

// For each of the model's places, which of the columns that were read goes there. A column that the model knows takes
// its own place, and the others fill the rest in order.
Sizes arrange(const Sizes& known, const Sizes& read, const std::string& path) {
  std::multimap<std::int64_t, std::int64_t> left;
  for (std::int64_t index = 0; index < std::ssize(read); ++index) left.emplace(read[index], index);
  Sizes order;
  bool has_moved = false;
  for (const std::int64_t number : known) {
    const auto found = left.find(number);
    has_moved = has_moved || (found != left.end() && found->second != std::ssize(order));
    order.push_back(found == left.end() ? -1 : left.extract(found).mapped());
  }
  if (has_moved && left.size() > 1) {
    throw Error(
        fmt::format("{}: the model does not know {} of the chosen columns, and the others are not in its order, "
                    "so their places are unclear; list all in the model's order",
                    path, left.size()));
  }
  std::set<std::int64_t> others;
  for (const auto& [number, index] : left) others.insert(index);
  for (std::int64_t& index : order) {
    if (index < 0) index = others.extract(others.begin()).value();
  }
  return order;
}

void reorder(const Sizes& order, Tensor& matrix, std::vector<std::string>& names, Sizes& numbers) {
  if (std::ranges::is_sorted(order)) return;
  matrix = run_op("gather", {matrix, Tensor({std::ssize(order)}, order)}, {{"axis", 1}})[0];
  const auto permute = [&](auto& list) {
    const auto earlier = list;
    for (std::size_t place = 0; place < list.size(); ++place) list[place] = earlier[order[place]];
  };
  permute(names);
  permute(numbers);
}

// Only --columns may put another column in the place of one that the model knows by name. To predict, the file must
// then lack that name; training may change a model's columns. Returns the places of those that changed.
std::set<std::int64_t> match_features(Table& table, const ColumnFinder& finder, const TableFile& file, bool quiet) {
  const Columns& kept = finder.kept();
  const bool were_chosen = !file.selection.columns.empty();
  const bool trains = !file.selection.labels.empty();
  const Sizes known = finder.numbers(table.column_numbers, were_chosen);
  const std::set read(table.column_numbers.begin(), table.column_numbers.end());
  std::vector<std::size_t> replaced;
  for (std::size_t place = 0; place < kept.size(); ++place) {
    if (!finder.is_named(kept[place]) || read.contains(known[place])) continue;
    if (!were_chosen || (!trains && known[place] != 0)) {
      throw Error(fmt::format("{}: the model takes the column \"{}\", which {}", file.path, kept[place].name,
                              known[place] == 0 ? "the file lacks"
                              : were_chosen     ? "--columns leaves out"
                                                : "--ignore leaves out"));
    }
    replaced.push_back(place);
  }
  if (known.size() != table.column_numbers.size()) return {};
  reorder(arrange(known, table.column_numbers, file.path), table.features, table.columns, table.column_numbers);
  std::set<std::int64_t> changed(replaced.begin(), replaced.end());
  for (std::int64_t place = 0; were_chosen && place < std::ssize(kept); ++place) {
    if (!finder.is_named(kept[place]) && kept[place].number != table.column_numbers[place]) changed.insert(place);
  }
  if (quiet || replaced.empty() || table.columns.empty()) return changed;
  print_note(R"({}: "{}" takes the place of the model's column "{}"{})", file.path, table.columns[replaced[0]],
             kept[replaced[0]].name,
             replaced.size() > 1 ? fmt::format(", and so on for {} more", replaced.size() - 1) : "");
  return changed;
}

// The text of the error that reading gives, or an empty one.
std::string fault_in(const std::string& path, const CsvDialect& dialect, const CsvSelection& selection) try {
  CsvFile(path, dialect).read(selection);
  return {};
} catch (const Error& error) {
  return error.what();
}

// An error names the options that bear on it, which are those that change the outcome when they are tried.
Table read_with_advice(const CsvFile& cells, const std::string& path, CsvDialect dialect, CsvSelection selection) try {
  return cells.read(selection);
} catch (const Error& error) {
  if (!platform::is_regular_file(path)) throw;
  const std::string cause = error.what();
  selection.drop_incomplete = !selection.drop_incomplete;
  if (fault_in(path, dialect, selection) != cause) {
    throw Error(cause + "; choose columns with --columns or --ignore, or leave out such rows with --drop-incomplete.",
                error.kind());
  }
  if (std::exchange(dialect.decimal, '.') != 0) throw;
  selection.drop_incomplete = !selection.drop_incomplete;
  if (fault_in(path, dialect, selection) == cause) throw;
  throw Error(cause + " with --decimal", error.kind());
}

bool overflows_float32(const Tensor& values) {
  const auto overflows = [](double value) { return std::abs(value) > std::numeric_limits<float>::max(); };
  return values.dtype() == float64 && std::ranges::any_of(values.values<double>(), overflows);
}

// A table's numbers are read as float64, which holds the whole numbers only up to 2^53.
void require_exact_integers(const Tensor& values, const Variable& input, const std::string& path) {
  const auto is_exact = [](double value) { return std::abs(value) < 0x1p53; };
  if (!is_integer(input.dtype()) || std::ranges::all_of(values.values<double>(), is_exact)) return;
  throw Error(fmt::format("{}: a table's numbers for the input {} must be below 2^53; give larger ones in an npy file",
                          path, to_string(input)));
}

}  // namespace

Rows read_table(const TableFile& file, const Variables& inputs, bool quiet) {
  const TableNames names(inputs[0].graph());
  Columns kept = columns_for(inputs, names);
  CsvFile cells(file.path, file.dialect);
  const CsvDialect dialect = dialect_for(file, cells, kept);
  if (dialect.header != file.dialect.header) cells = CsvFile(file.path, dialect);
  const ColumnFinder finder(names.columns.empty() ? columns_named_as(inputs, cells) : std::move(kept), cells);

  CsvSelection selection = file.selection;
  if (selection.columns.empty()) selection.columns = finder.default_columns(selection);
  if (std::ranges::any_of(inputs, [](const Variable& input) { return input.dtype() != float32; })) {
    selection.dtype = float64;
  }
  // Training must see what float32 would lose. If it cannot hold a number at all, the reader names or drops its row.
  CsvSelection exact = selection;
  if (!selection.labels.empty()) exact.dtype = float64;
  Table table = read_with_advice(cells, file.path, dialect, exact);
  if (exact.dtype != selection.dtype && (overflows_float32(table.features) || overflows_float32(table.labels))) {
    table = read_with_advice(cells, file.path, dialect, selection);
  }
  if (table.dropped > 0 && !quiet) {
    print_note("{}: dropped {} incomplete rows, and kept {}", file.path, table.dropped, table.row_numbers.size());
  }
  std::set<std::int64_t> new_columns = match_features(table, finder, file, quiet);
  if (names.targets.size() > 1 && names.targets.size() == table.label_column_numbers.size()) {
    reorder(arrange(cells.find_columns(names.targets), table.label_column_numbers, file.path), table.labels,
            table.label_columns, table.label_column_numbers);
  }
  std::vector<Tensor> features = cut_for_inputs(std::exchange(table.features, {}), inputs, file.path);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    require_exact_integers(features[index], inputs[index], file.path);
  }
  return {.table = std::move(table), .features = std::move(features), .new_columns = std::move(new_columns)};
}

std::vector<Tensor> cut_for_inputs(const Tensor& features, const Variables& inputs, const std::string& path) {
  const std::int64_t columns = features.shape()[1];
  std::vector<Sizes> shapes;
  std::int64_t needed = 0;
  for (const Variable& input : inputs) {
    Sizes& shape = shapes.emplace_back(row_shape(input));
    if (const auto unknown = std::ranges::count(shape, -1); unknown > (inputs.size() == 1 ? 1 : 0)) {
      throw Error(fmt::format("a table cannot feed {}, whose rows have no known size", to_string(input)));
    }
    std::ranges::replace(shape, -1, columns / std::max<std::int64_t>(1, known_elements(shape)));
    needed += known_elements(shape);
  }
  if (needed != columns) {
    std::vector<std::string> names;
    names.reserve(inputs.size());
    for (const Variable& input : inputs) names.push_back(to_string(input));
    throw Error(fmt::format(
        "{}: it has {} columns of features, but the model takes {}: {}; choose them with --columns or --ignore.", path,
        columns, needed, fmt::join(names, ", ")));
  }
  std::vector<Tensor> tensors;
  std::int64_t begin = 0;
  for (Sizes& shape : shapes) {
    const std::int64_t end = begin + known_elements(shape);
    const Attributes range{{"starts", Sizes{std::exchange(begin, end)}}, {"stops", Sizes{end}}, {"axes", Sizes{1}}};
    shape.insert(shape.begin(), features.shape()[0]);
    tensors.push_back((inputs.size() == 1 ? features : run_op("slice", {features}, range)[0]).reshaped(shape));
  }
  return tensors;
}

}  // namespace dodiff::tools
