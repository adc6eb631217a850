// From cells to tensors.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include "base/elements.hpp"
#include "dodiff/data.hpp"
#include "formats/csv/layout.hpp"
#include "formats/figures.hpp"
#include "formats/file.hpp"
#include "formats/json.hpp"

namespace dodiff {
namespace csv {
namespace {

using Columns = std::vector<std::size_t>;

std::string text_of(const std::string& path) {
  std::string text = read_file(path);
  if (text.starts_with("PK\x03\x04")) fail("it is a zip archive, as workbooks are; export the sheet as \"CSV UTF-8\"");
  const std::string_view format = format_of(text);
  // A table's first name may start as JSON and HTML do.
  const bool may_be_table = format.empty() || ((text[0] == '<' || text[0] == '{') && !text.starts_with("<!") &&
                                               !text.starts_with("<?") && !text.starts_with("{\n"));
  if (!may_be_table || text.find('\0') != std::string::npos) reject_format(text, "a CSV file of UTF-8 text");
  return text;
}

std::string shown(std::string_view cell) { return message("\"{}\"", shortened(cell, 60)); }

class TableReader {
 public:
  TableReader(const Grid& grid, const Layout& layout, const CsvSelection& selection, char decimal)
      : grid_(grid),
        layout_(layout),
        selection_(selection),
        labels_(find_all(selection.labels)),
        marks_(layout.width, decimal) {
    if (!is_floating(selection.dtype)) fail("its numbers are read as a floating type, not as {}", selection.dtype);
    choose_features();
    has_classes_ = !labels_.empty() && (selection.as_classes || !selection.classes.empty() || is_text(labels_[0]));
    if (has_classes_ && labels_.size() > 1) fail("with classes in {}, there can be no other label", named(labels_[0]));
    if (decimal == 0) find_decimal_marks();
    find_least_width();
    has_numbered_classes_ = has_classes_ && selection.classes.empty() && are_words_mistakes(labels_[0]);
  }

  Table read() {
    Table table;
    std::vector<double> features;
    std::vector<double> targets;
    std::vector<std::size_t> kept;
    for (const std::size_t row : layout_.rows) {
      const std::string fault = read_row(row, features, targets);
      if (fault.empty()) {
        kept.push_back(row);
        table.row_numbers.push_back(grid_.number(row));
        continue;
      }
      if (!selection_.drop_incomplete) fail("{}", fault);
      if (++table.dropped == std::ssize(layout_.rows)) fail("every row is incomplete; for example, {}", fault);
      features.resize(kept.size() * features_.size());
      targets.resize(has_classes_ ? 0 : kept.size() * labels_.size());
    }
    const auto matrix = [&](std::vector<double>& values, const Columns& columns) {
      const Sizes shape{std::ssize(kept), std::ssize(columns)};
      return values.empty() ? Tensor::zeros(selection_.dtype, shape)
                            : Tensor::borrow(shape, values.data()).cast(selection_.dtype);
    };
    table.features = matrix(features, features_);
    if (has_classes_) {
      read_classes(kept, table);
    } else if (!labels_.empty()) {
      table.labels = matrix(targets, labels_);
    }
    for (const std::size_t column : features_) {
      if (!layout_.header.empty()) table.columns.push_back(as_utf8(layout_.header[column], "the header"));
      table.column_numbers.push_back(static_cast<std::int64_t>(column) + 1);
    }
    return table;
  }

 private:
  std::string_view cell(std::size_t row, std::size_t column) const {
    return column < grid_[row].size() ? grid_[row][column] : "";
  }
  std::string named(std::size_t column) const {
    if (layout_.header.empty() || layout_.header[column].empty()) return message("column {}", column + 1);
    return message("column {} ({})", column + 1, shown(layout_.header[column]));
  }
  std::string place(std::size_t row, std::size_t column) const {
    return message("row {}, {}", grid_.number(row), named(column));
  }

  static std::string as_utf8(std::string_view text, std::string_view where) try {
    json_string(text);
    return std::string(text);
  } catch (const Error&) {
    fail("{} is not UTF-8; save the file as \"CSV UTF-8\"", where);
  }

  std::size_t find(const std::string& name) const {
    const std::vector<std::string>& header = layout_.header;
    for (const bool exactly : {true, false}) {
      Columns found;
      for (std::size_t column = 0; column < header.size(); ++column) {
        if (exactly ? header[column] == name : folded(header[column]) == folded(name)) found.push_back(column);
      }
      if (found.size() == 1) return found[0];
      if (!found.empty()) fail("{} and {} have one name; give a number instead", named(found[0]), named(found[1]));
    }
    const auto width = static_cast<double>(layout_.width);
    if (const std::optional<double> number = to_number(trimmed(name), '.'); number && *number == std::floor(*number)) {
      if (*number == 0 || std::abs(*number) > width) fail("it has no column {}; they count from 1 to {}", name, width);
      return static_cast<std::size_t>(*number > 0 ? *number - 1 : width + *number);
    }
    if (header.empty()) fail("it has no header, so no column \"{}\"; give a number from 1 to {}", name, width);
    for (const std::string& each : header) as_utf8(each, message("it has no column \"{}\", and its header", name));
    const std::string nearest = suggestion(name, header);
    std::vector<std::string> listed(header.begin(), header.begin() + std::min<std::ptrdiff_t>(std::ssize(header), 30));
    for (std::string& each : listed) each = shown(each);
    if (listed.size() < header.size()) listed.emplace_back("...");
    fail("it has no column \"{}\"{}", name, nearest.empty() ? "; its columns are " + join(listed) : nearest);
  }

  Columns find_all(const std::vector<std::string>& names) const {
    Columns columns;
    for (const std::string& name : names) columns.push_back(find(name));
    return columns;
  }

  void choose_features() {
    features_ = find_all(selection_.columns);
    for (const std::size_t label : labels_) {
      if (std::ranges::count(features_, label) > 0) fail("{} is both a label and a feature", named(label));
    }
    for (std::size_t column = 0; selection_.columns.empty() && column < layout_.width; ++column) {
      const bool is_nameless = layout_.header.empty() || layout_.header[column].empty();
      // pandas gives that name to an index that it has read as a column.
      const bool is_index =
          column == 0 && !layout_.header.empty() && (is_nameless || layout_.header[0] == "Unnamed: 0");
      const auto is_empty = [&](std::size_t row) { return cell(row, column).empty(); };
      if (is_index || (is_nameless && std::ranges::all_of(layout_.rows, is_empty))) continue;
      if (std::ranges::count(labels_, column) == 0) features_.push_back(column);
    }
    for (const std::size_t ignored : find_all(selection_.ignore)) std::erase(features_, ignored);
  }

  struct Census {
    std::int64_t numbers = 0;
    std::int64_t words = 0;
  };
  Census census_of(std::size_t column) const {
    Census census;
    for (const std::size_t row : layout_.rows) {
      if (!is_missing(cell(row, column))) ++(is_number(cell(row, column)) ? census.numbers : census.words);
    }
    return census;
  }
  bool is_text(std::size_t column) const {
    const auto [numbers, words] = census_of(column);
    return words > numbers;
  }
  // A stray word among numbers is a mistake, while a common one, such as "3+", is a class.
  bool are_words_mistakes(std::size_t column) const {
    const auto [numbers, words] = census_of(column);
    return words < numbers && (words == 1 || 20 * words < numbers);
  }

  // Spreadsheets and typists leave out the empty cells at a row's end. Where those could have held numbers, the row
  // may as well have lost a cell before them.
  void find_least_width() {
    const auto is_spare = [&](std::size_t column) {
      if (std::ranges::count(features_, column) + std::ranges::count(labels_, column) > 0) return false;
      const auto [numbers, words] = census_of(column);
      return words >= numbers;
    };
    for (least_width_ = layout_.width; least_width_ > 0 && is_spare(least_width_ - 1);) --least_width_;
  }

  // That of most of a column's numbers that can be read in only one way, or if it has none, of the file's.
  void find_decimal_marks() {
    Sizes leads(layout_.width);  // of the comma over the point
    for (const std::size_t row : layout_.rows) {
      for (std::size_t column = 0; column < layout_.width; ++column) {
        const std::string_view text = cell(row, column);
        if (std::abs(leads[column]) > 100 || text.find_first_of(".,") == std::string_view::npos) continue;
        leads[column] += (to_number(text, ',') ? 1 : 0) - (to_number(text, '.') ? 1 : 0);
      }
    }
    const bool has_commas = std::ranges::max(leads) > 0;
    const bool has_points = std::ranges::min(leads) < 0;
    doubts_points_ = has_commas || grid_.separator() == ';';
    const char common = has_commas == has_points ? '\0' : has_commas ? ',' : '.';
    for (std::size_t column = 0; column < layout_.width; ++column) {
      marks_[column] = leads[column] == 0 ? common : leads[column] > 0 ? ',' : '.';
    }
  }
  char decimal_of(std::size_t column) const { return marks_[column] == 0 ? '.' : marks_[column]; }

  // Each returns what is wrong with the row, or nothing.
  std::string read_row(std::size_t row, std::vector<double>& features, std::vector<double>& targets) const {
    const Row cells = grid_[row];
    if (cells.size() > layout_.width && !std::ranges::all_of(cells.subspan(layout_.width), &std::string_view::empty)) {
      return message("row {} has {} values, but the table has {} columns", grid_.number(row), cells.size(),
                     layout_.width);
    }
    if (cells.size() < least_width_) {
      return message("{}: the value is missing; the row has {} of {}", place(row, cells.size()), cells.size(),
                     layout_.width);
    }
    std::string fault = read_numbers(row, features_, features);
    if (!fault.empty()) return fault;
    if (!has_classes_) return read_numbers(row, labels_, targets);
    const std::string_view label = cells[labels_[0]];
    if (is_missing(label)) return place(row, labels_[0]) + ": the label is missing";
    if (!has_numbered_classes_ || is_number(label)) return {};
    return message("{}: {} is not a number, as the other labels are", place(row, labels_[0]), shown(label));
  }

  std::string read_numbers(std::size_t row, const Columns& columns, std::vector<double>& values) const {
    for (const std::size_t column : columns) {
      const std::string_view text = grid_[row][column];
      const std::optional<double> number = to_number(text, decimal_of(column));
      if (!number) return message("{}: {}", place(row, column), cause_of(text, decimal_of(column)));
      if (marks_[column] == 0 && text.find_first_of(doubts_points_ ? ".," : ",") != std::string_view::npos) {
        fail("{}: the {} in {} may mark decimals or thousands; name the decimal mark", place(row, column),
             text.find(',') == std::string_view::npos ? "point" : "comma", shown(text));
      }
      const auto is_finite = [&]<class T>(T) { return std::isfinite(convert<double>(convert<T>(*number))); };
      if (std::abs(*number) > 6e4 && !with_element(selection_.dtype, is_finite)) {
        return message("{}: {} is too large for {}", place(row, column), text, selection_.dtype);
      }
      values.push_back(*number);
    }
    return {};
  }

  static std::string cause_of(std::string_view text, char decimal) {
    if (is_missing(text)) return text.empty() ? "the value is missing" : message("the value is missing ({})", text);
    if (!is_number(text)) return shown(text) + " is not a number";
    return message("{} is not a number with a decimal {}, as the others have", shown(text),
                   decimal == '.' ? "point" : "comma");
  }

  void read_classes(const std::vector<std::size_t>& rows, Table& table) const {
    // Numbers sort by value, and "1.0" is "1".
    using Key = std::pair<double, std::string>;
    const auto key_of = [&](std::string_view text, char decimal) -> Key {
      const std::optional<double> number = to_number(text, decimal);
      return number ? Key(*number, {}) : Key(HUGE_VAL, text);
    };
    std::map<Key, std::int64_t> indices;
    table.classes = selection_.classes;
    for (std::size_t index = 0; index < table.classes.size(); ++index)
      indices[key_of(table.classes[index], '.')] = index;
    if (table.classes.empty()) {
      for (const std::size_t row : rows) {
        const std::string_view text = cell(row, labels_[0]);
        if (indices.emplace(key_of(text, decimal_of(labels_[0])), 0).second) as_utf8(text, place(row, labels_[0]));
      }
      for (auto& [key, index] : indices) {
        index = std::ssize(table.classes);
        table.classes.push_back(key.second.empty() ? message("{}", key.first) : key.second);
      }
    }
    Sizes labels;
    for (const std::size_t row : rows) {
      const std::string_view text = cell(row, labels_[0]);
      const auto found = indices.find(key_of(text, decimal_of(labels_[0])));
      if (found == indices.end()) {
        fail("{}: {} is none of the {} known classes{}", place(row, labels_[0]), shown(text), table.classes.size(),
             suggestion(text, table.classes));
      }
      labels.push_back(found->second);
    }
    table.labels = Tensor({std::ssize(labels)}, labels);
  }

  const Grid& grid_;
  const Layout& layout_;
  const CsvSelection& selection_;
  Columns labels_;
  Columns features_;
  bool has_classes_ = false;
  bool has_numbered_classes_ = false;
  std::size_t least_width_ = 0;
  std::string marks_;           // each column's decimal mark, or 0 if nothing shows it
  bool doubts_points_ = false;  // the file comes from where 1.234 may be a whole number
};

// The columns that a selection gives by name.
std::vector<std::string> names_in(const CsvSelection& selection) {
  std::vector<std::string> names;
  for (const auto* list : {&selection.labels, &selection.columns, &selection.ignore}) {
    std::ranges::remove_copy_if(*list, std::back_inserter(names), is_number);
  }
  return names;
}

}  // namespace
}  // namespace csv

struct CsvFile::Contents {
  Contents(const FilePath& file, const CsvDialect& given)
      : path(file), dialect(given), grid(csv::text_of(file.string()), dialect.separator) {
    const char decimal = dialect.decimal;
    if (decimal != 0 && decimal != '.' && decimal != ',') fail("the decimal mark must be a point or a comma");
    grid.require_closed_quotes();
    layout = csv::find_layout(grid, dialect.header);
  }

  FilePath path;
  CsvDialect dialect;
  csv::Grid grid;
  csv::Layout layout;
};

CsvFile::CsvFile(const FilePath& path, const CsvDialect& dialect)
    : contents_(naming_file(path, [&] { return std::make_shared<const Contents>(path, dialect); })) {}

std::vector<std::string> CsvFile::header() const { return contents_->layout.header; }

std::int64_t CsvFile::column_count() const { return static_cast<std::int64_t>(contents_->layout.width); }

Table CsvFile::read(const CsvSelection& selection) const {
  return naming_file(contents_->path, [&] {
    const csv::Layout layout = csv::find_layout(contents_->grid, contents_->dialect.header, csv::names_in(selection));
    return csv::TableReader(contents_->grid, layout, selection, contents_->dialect.decimal).read();
  });
}

}  // namespace dodiff
